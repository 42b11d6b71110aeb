"""A miniature of a TensorRT-LLM checkout, written for these tests."""

LISTS = "tests/integration/test_lists"
WAIVES = f"{LISTS}/waives.txt"
DEFS = "tests/integration/defs"

GROOVY = """
def url = "https://example.com/*.tar"
def launch() {
    x86TestConfigs = [
        "A10-PyTorch-1": ["a10", "l0_a10", 1, 2],
        "A10-PyTorch-2": ["a10", "l0_a10", 2, 2], // the second half
        "A10-PyTorch-Post-Merge-1": ["a10", "l0_a10", 1, 1, 1, true],
        // "A10-CPP-1": ["a10", "l0_a10", 1, 1],
        /* "A10-CPP-2": ["a10", "l0_a10", 1, 1], */
        "B200_PCIe-PyTorch-1": ["b100-ts2", "l0_b200", 1, 1],
    ]
    x86SlurmTestConfigs = [
        "DGX_H100-4_GPUs-PyTorch-1": ["auto:dgx", "l0_h100", 1, 1, 4, 1, true],
    ]
    multiNodesSBSAConfigs = [:]
    def howMany = 2
    multiNodesSBSAConfigs += (1..howMany).collectEntries { i ->
        ["GB200-8_GPUs-2_Nodes-PyTorch-Post-Merge-${i}".toString(), \
["gb", "l0_gb200", i, howMany, 8, 2]]
    }
    multiNodesSBSAConfigs += buildStageConfigs(
        "GB200-12_GPUs-3_Nodes-PyTorch-OnDemand",
        "gb",
        "l0_gb200",
        1,
        12,
        3
    )
    x86SanityCheckConfigs = [
        "PY312": [
            IMAGE,
            "A10",
            true, // a comment
        ],
    ]
    docBuildConfigs = ["A10-Build_Docs": [spec, {}]]
}
"""

TREE = {
    "unwaive.toml": 'preset = "tensorrt-llm"\n[proof]\nconfidence = 0.1\n',
    "jenkins/L0_Test.groovy": GROOVY,
    WAIVES: "",
    f"{LISTS}/test-db/l0_a10.yml": """
        version: 0.0.1
        l0_a10:
        - condition:
            ranges: {system_gpu_count: {gte: 1, lte: 1}}
            wildcards: {gpu: ['*a10*'], linux_distribution_name: ubuntu*}
            terms: {stage: pre_merge, backend: pytorch}
          tests:
          - test_e2e.py::test_chat[fp8] TIMEOUT (90) ISOLATION  # slow
          - unittest/models -k "llama"
        - condition:
            terms: {stage: post_merge}
          tests:
          - test_e2e.py::test_late
        l0_sanity_check:
        - condition: {}
          tests:
          - test_e2e.py::test_chat[fp4]
    """,
    f"{LISTS}/test-db/l0_big.yml": """
        version: 0.0.1
        l0_b200:
          - condition: {wildcards: {gpu: '*b100*'}}
            tests:
              - unittest/models
        l0_h100:
          - condition: {ranges: {system_gpu_count: {gt: 2}}}
            tests:
              - test_e2e.py::test_chat[fp8]
        l0_gb200:
          - condition: {wildcards: {cpu: aarch64}}
            tests:
              - test_e2e.py::test_late
    """,
    f"{LISTS}/qa/core.txt": "# nightly\ntest_e2e.py::test_qa\n",
    f"{LISTS}/qa/multi.yml": """
        defaults: {nodes: 2}
        tests:
        - case: test_e2e.py::test_qa
          launch: {gpus: 8}
    """,
    f"{DEFS}/pytest.ini": "[pytest]\n",
    f"{DEFS}/test_e2e.py": """
        import pytest

        @pytest.mark.parametrize("kind", ["fp8", "fp4", "int4-fast"])
        def test_chat(kind): pass
        def test_late(): pass
        def test_qa(): pass
    """,
    f"{DEFS}/test_unittests.py": "def test_unittests_v2(case): pass\n",
    "tests/unittest/pytest.ini": "[pytest]\n",
    "tests/unittest/models/test_llama.py": "def test_one(): pass\ndef test_two(): pass\n",
    "tests/unittest/models/test_qwen.py": "def test_one(): pass\n",
}
