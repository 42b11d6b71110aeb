"""Every preset, by the name that the setting `preset` gives it."""

from unwaive.presets.general import Preset
from unwaive.presets.tensorrt_llm.ci import TensorRtCi
from unwaive.presets.tensorrt_llm.customs import TensorRtCustoms
from unwaive.presets.tensorrt_llm.layout import TensorRtLayout

PRESETS: dict[str | None, Preset] = {
    None: Preset(),
    "tensorrt-llm": Preset(TensorRtLayout(), TensorRtCi(), TensorRtCustoms()),
}
