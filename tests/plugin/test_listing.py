import re

from support.miniature import DEFS
from support.workspace import BUG

COMPAT = ("-p", "unwaive.compat", "-v")


def outcomes(result):
    return re.findall(r"^(\S+::.*?) (PASSED|SKIPPED|XFAIL|XPASS)", result.out, re.MULTILINE)


def test_the_plugin_runs_a_stage_in_list_order_as_its_platform(staged):
    staged.waive("full:A/tests/test_x.py::test_both", "full:B/tests/test_x.py::test_a_only")
    assert outcomes(staged.pytest("-v", "--unwaive-stage", "small")) == [
        ("tests/test_x.py::test_a_only", "PASSED"),
        ("tests/test_x.py::test_both", "SKIPPED"),
    ]
    assert (
        "there is no stage smal; did you mean small?"
        in staged.pytest("--unwaive-stage", "smal").err
    )


def test_a_stage_makes_its_wrappers(trt):
    result = trt.pytest("-vv", "--unwaive-stage", "B200_PCIe-PyTorch-1", cwd=DEFS)
    assert outcomes(result) == [("test_unittests.py::test_unittests_v2[unittest/models]", "PASSED")]


def test_compat_in_the_outer_layer(trt):
    (trt.root / "unwaive.toml").unlink()
    listed = """
        test_e2e.py::test_late TIMEOUT (2)
        unittest/models -k "llama"
        test_e2e.py::test_chat[fp8]
        full:B200/test_e2e.py::test_qa
        test_e2e.py::test_gone
    """
    waivers = f"""
        test_e2e.py SKIP ({BUG})
        full:A10/unittest/models -k "llama" SKIP ({BUG})
        full:sm86/test_e2e.py::test_chat[fp8] XFAIL ({BUG})
    """
    conftest = """
        def pytest_runtest_call(item):
            if "late" in item.name:
                assert item.get_closest_marker("timeout").args == (120,)
    """
    trt.write(
        {f"{DEFS}/list.txt": listed, f"{DEFS}/w.txt": waivers, f"{DEFS}/conftest.py": conftest}
    )
    result = trt.pytest(
        *COMPAT,
        "-p",
        "pytest_timeout",
        "-F",
        "list.txt",
        "-S",
        "w.txt",
        "-P",
        "A10-PyTorch-1",
        cwd=DEFS,
    )
    assert outcomes(result) == [
        ("A10-PyTorch-1/test_e2e.py::test_late", "PASSED"),
        (
            'A10-PyTorch-1/test_unittests.py::test_unittests_v2[unittest/models -k "llama"]',
            "SKIPPED",
        ),
        ("A10-PyTorch-1/test_e2e.py::test_chat[fp8]", "XPASS"),
    ]
    assert "1 skipped, 1 passed unexpectedly on A10-PyTorch-1" in result.out
    assert "lists what was not collected: test_e2e.py::test_gone" in result.out


def test_compat_in_the_inner_layer(trt):
    trt.waive(
        "full:A10/unittest/models/test_llama.py",
        "unittest/models",
        "models/test_qwen.py::test_one",
        file="w.txt",
    )
    result = trt.pytest(
        *COMPAT,
        "--waives-file=../w.txt",
        "--test-prefix=A10-CPP-1/unittest",
        "unittest/models",
        cwd="tests",
    )
    assert "1 passed, 2 skipped" in result.out
    assert "A10-CPP-1/unittest/models/test_qwen.py::test_one" in result.out
