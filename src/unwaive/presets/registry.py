"""All that is peculiar to one project."""

from unwaive.presets.general import Preset
from unwaive.presets.tensorrt_llm.preset import TensorRtLlm

PRESETS: dict[str | None, Preset] = {None: Preset(), "tensorrt-llm": TensorRtLlm()}
