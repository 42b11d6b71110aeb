"""A kernel library is upgraded, numerics shift, and a test that compares one GPU with two fails."""

import sys
import zipfile

import pytest

from support.workspace import BUG, QUICK

TEST = "tests/test_model.py::test_same"
FILES = {
    "model.py": "import kernels\n\ndef generate(gpus): return kernels.reduce([0.1, 0.2, 0.3], gpus)\n\nNAME = 'm'\n",
    "tests/test_model.py": """
        import model

        def test_same():
            assert model.generate(1) == model.generate(2)

        def test_name():
            assert model.NAME == "m"
    """,
    ".gitignore": "*.xml\n",
    "waives.txt": "",
}
KERNELS = "def reduce(values, gpus, ordered=False):\n    a, b, c = values\n    return {}\n"
STABLE, SHIFTED = (
    KERNELS.format("a + b + c"),
    KERNELS.format("a + b + c if ordered or gpus == 1 else c + b + a"),
)
FIXER = """
import json, os, pathlib, sys, time
assert "GITHUB_TOKEN" not in os.environ
dossier = json.loads(pathlib.Path(os.environ["UNWAIVE_DOSSIER"]).read_text())
assert "AssertionError" in dossier["tests"][0]["failure"]
for path, old, new in {edits!r}[len(dossier["earlier_attempts"])]:
    pathlib.Path(path).write_text(pathlib.Path(path).read_text().replace(old, new))
account = dict(summary="Reduce in a fixed order", root_cause="Order of addition.", fix="Ask for an ordered sum.")
pathlib.Path(os.environ["UNWAIVE_ACCOUNT"]).write_text(json.dumps(account))
"""
MEND = ("model.py", "], gpus)", "], gpus, ordered=True)")


def wheel(folder, version, source):
    info = f"kernels-{version}.dist-info"
    with zipfile.ZipFile(folder / f"kernels-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr("kernels.py", source)
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: kernels\nVersion: {version}\n"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")


@pytest.fixture
def story(repo, monkeypatch, tmp_path):
    """Gives a function that installs a version, and one that sets what the fixer does on each attempt."""
    wheels, site = tmp_path / "wheels", tmp_path / "site"
    wheels.mkdir()
    for patch in range(5, 10):
        wheel(wheels, f"0.6.{patch}", STABLE if patch < 8 else SHIFTED)
    for name, value in {
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": wheels,
        "PYTHONPATH": site,
        "GITHUB_TOKEN": "x",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def install(version):
        with zipfile.ZipFile(wheels / f"kernels-{version}-py3-none-any.whl") as archive:
            archive.extractall(site)

    def fixer(*attempts):
        (tmp_path / "fixer.py").write_text(FIXER.format(edits=attempts))
        command = [sys.executable, str(tmp_path / "fixer.py")]
        repo.commit(
            "Set the fixer",
            {"unwaive.toml": f"{QUICK}[repair]\ncommand = {command}\nattempts = {len(attempts)}"},
        )

    repo.commit("start", FILES)
    return install, fixer


def test_from_an_upgrade_to_a_proven_unwaive(repo, story):
    install, fixer = story
    install("0.6.6")
    assert repo.pytest().status == 0
    install("0.6.9")
    assert repo.pytest("--junitxml=red.xml").status == 1
    repo.run("triage", "red.xml", "--apply", "--bug", BUG)
    assert repo.waived() == [TEST]
    fixer([("tests/test_model.py", "== model.generate(2)", "> 0")], [MEND])
    versions = ("--package", "kernels", "--good", "0.6.6", "--bad", "0.6.9")
    assert repo.json("bisect", TEST, *versions)["first_bad"] == "0.6.8"

    result = repo.json("repair", "1", *versions, "--versions", "0.6.7,0.6.8")
    assert (
        "attempt 1: unwaived while loosened: tests/test_model.py:4: an exact check became"
        in result["rejections"][0]
    )
    assert (result["title"], repo.waived(), repo.git("status", "--short")) == (
        "Reduce in a fixed order",
        [TEST],
        "",
    )
    for words in (
        "Order of addition.",
        "first bad version is kernels 0.6.8",
        "4 of 4 passed",
        "1 related test passed",
    ):
        assert words in result["description"]
    repo.git("checkout", "-q", result["branch"])
    assert (repo.waived(), repo.pytest().status) == ([], 0)
    review = repo.json(
        "review", "--base", "main", "--title", result["title"], "--body", result["description"]
    )
    assert (review["verdict"], review["findings"]) == ("ready", [])


def test_what_does_not_prove_out_is_stopped(repo, story):
    install, fixer = story
    install("0.6.9")
    repo.waive(TEST)
    skip = (
        "tests/test_model.py",
        "def test_same",
        "import pytest\n@pytest.mark.skip\ndef test_same",
    )
    fixer(
        [skip],
        [("model.py", "'m'", "'m' ")],
        [MEND, ("model.py", "'m'", "'n'")],
        [("waives.txt", "SKIP", "XFAIL")],
        [],
    )
    result = repo.run("repair", BUG)
    reasons = [
        "way round the checks",
        "still fails",
        "it breaks tests/test_model.py::test_name",
        "changed the list",
        "changed nothing",
    ]
    assert [why in line for why, line in zip(reasons, result.out.splitlines(), strict=False)] == [
        True
    ] * 5
    assert (result.status, repo.waived(), repo.git("branch")) == (1, [TEST], "* main")


def test_a_test_that_passes_again_needs_no_fixer(repo, story):
    story[0]("0.6.6")
    repo.waive(TEST)
    repo.commit("Waive", {"unwaive.toml": QUICK})
    assert repo.json("repair", BUG, "--apply")["title"] == "Remove 1 waiver"
    assert repo.waived() == []


def test_a_fixer_that_hangs_is_ended_by_the_budget(repo, story):
    story[0]("0.6.9")
    repo.waive(TEST)
    repo.commit(
        "Waive",
        {
            "unwaive.toml": f"repair.command = {[sys.executable, '-c', 'import time; time.sleep(600)']}"
        },
    )
    result = repo.json("repair", BUG, "--budget", "8")
    assert not result["repaired"]
    assert "budget" in result["rejections"][-1]
