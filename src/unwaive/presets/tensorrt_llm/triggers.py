"""The paths whose change starts the multi-GPU stages."""

import re
from pathlib import Path

from unwaive.util.tree import Tree

_SCRIPT = "jenkins/L0_MergeRequest.groovy"
_LIST = re.compile(r"\brelatedFileList\s*=\s*\[(?P<items>[^]]*)\]")
_ITEM_OR_COMMENT = re.compile(r"""//.*|["'](?P<path>[^"'\n]+)["']""")
# For a checkout without that script: the paths of 1.2.0rc1, by their folders.
_KNOWN = {
    "cpp/include/tensorrt_llm/": """
        batch_manager/ executor/ runtime/gptJsonConfig.h runtime/utils/mpiUtils.h
        runtime/utils/multiDeviceUtils.h runtime/worldConfig.h
    """,
    "cpp/tensorrt_llm/": """
        batch_manager/ executor/ executor_worker/ pybind/
        kernels/communicationKernels/ kernels/customAllReduceKernels. kernels/gptKernels.
        kernels/moe kernels/unfusedAttentionKernels. kernels/userbuffers/
        plugins/cpSplitPlugin/cpSplitPlugin. plugins/gptAttentionCommon/gptAttentionCommon.
        plugins/gptAttentionPlugin/gptAttentionPlugin. plugins/ncclPlugin/
        runtime/ipcUtils.cpp runtime/ncclCommunicator.cpp runtime/utils/mpiUtils.cpp
        runtime/workerPool.h runtime/worldConfig.cpp
        thop/allgatherOp.cpp thop/allreduceOp.cpp thop/reducescatterOp.cpp
    """,
    "cpp/tests/": "e2e_tests/batch_manager/ e2e_tests/executor/ unit_tests/multi_gpu/",
    "jenkins/": "L0_Test.groovy",
    "tensorrt_llm/": """
        _ipc_utils.py evaluate/json_mode_eval.py evaluate/mmlu.py executor/ functional.py
        llmapi/ mapping.py models/llama/ parameter.py serve/
    """,
    "tensorrt_llm/_torch/": """
        compilation/patterns/ar_residual_norm.py compilation/patterns/ub_allreduce.py
        custom_ops/userbuffers_custom_ops.py models/modeling_llama.py modules/fused_moe/
        pyexecutor/_util.py pyexecutor/model_engine.py pyexecutor/py_executor.py
    """,
    "tests/integration/": """
        defs/cpp/test_multi_gpu.py
        test_lists/test-db/l0_dgx_h100.yml test_lists/test-db/l0_dgx_h200.yml
    """,
    "tests/unittest/": """
        _torch/auto_deploy/unit/multigpu _torch/multi_gpu/ _torch/multi_gpu_modeling/
        disaggregated/ llmapi/test_llm_multi_gpu.py llmapi/test_llm_multi_gpu_pytorch.py
    """,
}


def multi_gpu_paths(root: Path, tree: Tree) -> list[str]:
    """Those that the checkout's own pipeline lists."""
    if listed := _LIST.search(tree.read_text(root / _SCRIPT) or ""):
        return [item["path"] for item in _ITEM_OR_COMMENT.finditer(listed["items"]) if item["path"]]
    return [folder + name for folder, names in _KNOWN.items() for name in names.split()]
