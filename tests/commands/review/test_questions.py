"""A review asks the same five questions as a sweep."""

from support.workspace import QUICK, junit

ONE_PASS = "review.passes = 1\n" + QUICK


def ingest(repo, *cases):
    repo.write({"../report.xml": junit(*cases)})
    repo.run("ingest", "../report.xml").expect(0)


def review(repo):
    result = repo.json("review", "--base", "main")
    return result["verdict"], " ".join(row["evidence"] for row in result["evidence"])


def test_a_wide_line_needs_all_its_cases(repo):
    tests = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): assert n == 1"
    repo.waive("test_a.py::test_a")
    repo.commit("start", {"test_a.py": tests, "unwaive.toml": ONE_PASS})
    repo.git("checkout", "-qb", "topic")
    repo.commit("Unwaive", {"waives.txt": ""})
    ingest(repo, ("test_a", "test_a[1]"))
    verdict, evidence = review(repo)
    assert verdict == "needs follow-up", evidence
    assert "held (identity)" in evidence


def test_a_placeholder_that_loses_its_skip_is_not_ready(repo):
    tests = "import pytest\n{}def test_a(): pass\n"
    marked = tests.format("@pytest.mark.skip(reason='to do')\n")
    repo.commit("start", {"test_a.py": marked, "unwaive.toml": ONE_PASS})
    repo.git("checkout", "-qb", "topic")
    repo.commit("Unskip", {"test_a.py": tests.format("")})
    ingest(repo, ("test_a", "test_a"))
    verdict, evidence = review(repo)
    assert verdict == "needs follow-up", evidence
    assert "held (real-pass)" in evidence
