import itertools

import pytest

from support.workspace import BUG, COUNTER, FOUR_PASSES, QUICK, failure, junit

TEST = "test_a.py::test_a"
SKIP = f"{TEST} SKIP ({BUG})\n"
SOURCE = COUNTER + "import lib\ndef test_a(): attempt('a'); lib.work()"
XFAILED = "<skipped type='pytest.xfail' message='waived'/>"
_REPORTS = itertools.count()


def start(repo, settings="", proof=QUICK):
    files = {"test_a.py": SOURCE, "lib.py": "def work(): pass"}
    settings = f"sweep.probation = true\n{settings}\n{proof}"
    repo.commit("start", {**files, "waives.txt": SKIP, "unwaive.toml": settings})
    return repo


def night(repo, *arguments):
    """A new commit, a sweep, and the commit of its edit."""
    repo.commit("day", {"other.py": f"# {next(_REPORTS)}"})
    [row, *_] = repo.json("sweep", "--apply", *arguments)["waivers"]
    repo.commit("night")
    return row


def run_ci(repo, *arguments):
    report = f"../{next(_REPORTS)}.xml"
    repo.pytest(f"--junitxml={report}", *arguments).expect(0)
    repo.run("ingest", report).expect(0)


def report_from_ci(repo, inside, times=1):
    for _ in range(times):
        repo.write(
            {"../report.xml": junit(("test_a", "test_a", f"<!--{next(_REPORTS)}-->", inside))}
        )
        repo.commit("another", {"other.py": f"# {next(_REPORTS)}"})
        repo.run("ingest", "../report.xml").expect(0)


@pytest.fixture
def serving(repo):
    """Its one line has just gone on probation."""
    assert night(start(repo))["edit"] == "start-probation"
    return repo


def test_one_pass_starts_it_and_ci_supplies_the_rest(repo):
    row = night(start(repo, proof=FOUR_PASSES))
    assert (row["verdict"], row["held_by"]) == ("unproven", "as-in-ci")
    assert repo.read() == f"{TEST} XFAIL ({BUG}) # probation (limit 11s)\n"
    assert repo.attempts("a") == 1

    run_ci(repo)
    assert "CI supplies its passes" in night(repo)["evidence"]
    run_ci(repo)
    row = night(repo)
    assert "4 of 4 passed on this machine (2 in CI and 2 in sweeps; 1 at" in row["evidence"]
    assert repo.read() == ""
    assert repo.attempts("a") == 4


def test_it_starts_only_on_the_platform_that_passed(repo):
    start(repo, 'platforms = ["A", "B"]')
    repo.commit("remark", {"waives.txt": f"{TEST} SKIP ({BUG})  # see the log\n"})
    night(repo, "--platform", "A")
    assert repo.read().splitlines() == [
        f"full:A/{TEST} XFAIL ({BUG})  # probation (limit 11s) # see the log",
        f"full:B/{TEST} SKIP ({BUG})  # see the log",
    ]
    ages = {row["commit"] for row in repo.json("list")["waivers"]}
    assert ages == {repo.git("rev-list", "--max-parents=0", "HEAD")}
    review = repo.json("review", "--base", "HEAD~")
    assert review["verdict"] == "ready", review
    assert "on probation" in repo.run("diff", "HEAD~").out


def test_only_the_cases_that_passed_start_it(repo):
    source = "import pytest\n@pytest.mark.parametrize('n', [0, 1])\ndef test_a(n): assert n"
    start(repo).commit("cases", {"test_a.py": source})
    night(repo)
    assert repo.read().splitlines() == [
        f"{TEST}[0] SKIP ({BUG})",
        f"{TEST}[1] XFAIL ({BUG}) # probation (limit 11s)",
    ]


def test_other_commands_show_it(serving):
    assert serving.json("list")["waivers"][0]["probation"] is True
    for command in (["list"], ["why", TEST], ["diff", "HEAD~"]):
        assert "on probation" in serving.run(*command).out
    serving.run("report", "--output", "../page.html").expect(0)
    assert '"probation":true' in serving.read("../page.html").replace(": ", ":")


@pytest.mark.parametrize(
    ("inside", "times", "what"),
    [
        (XFAILED, 3, "keeps failing"),
        (failure("worker gw0 crashed while running it"), 1, "crashed"),
    ],
)
def test_a_setback_ends_it_until_something_changes(serving, inside, times, what):
    report_from_ci(serving, inside, times)
    assert f"it {what} on probation" in night(serving)["evidence"]
    assert serving.read() == SKIP
    assert "it gets another when" in night(serving)["evidence"]
    assert serving.attempts("a") == 1

    serving.commit("mend", {"lib.py": "def work(): return 1"})
    night(serving, TEST)
    assert "SKIP" not in serving.read()


def test_a_change_to_what_it_imports_allows_another(serving):
    report_from_ci(serving, XFAILED, 3)
    night(serving)
    serving.commit("Fixes " + BUG, {"lib.py": "def work(): return 1"})
    assert night(serving)["edit"] == "start-probation"


def test_one_failure_does_not_end_it(serving):
    report_from_ci(serving, XFAILED)
    assert night(serving)["edit"] is None


@pytest.mark.parametrize("method", ["signal", "thread"])
def test_a_hang_costs_ci_only_its_limit_and_ends_it(serving, method):
    hanging = {"lib.py": "import time\ndef work(): time.sleep(600)"}
    serving.commit("hang", {**hanging, "waives.txt": serving.read().replace("11s", "1s")})
    run_ci(serving, "-p", "pytest_timeout", "--timeout=500", f"--timeout-method={method}")
    assert "it hung on probation" in night(serving)["evidence"]
    assert serving.read() == SKIP


def test_a_test_that_has_crashed_needs_more_passes_first(repo):
    start(repo, proof="").commit("crash", {"lib.py": "import os\ndef work(): os._exit(1)"})
    assert night(repo)["verdict"] == "failing"
    repo.commit("mend", {"lib.py": "def work(): pass"})
    assert night(repo)["edit"] == "start-probation"
    assert repo.attempts("a") == 1 + 5


def test_a_crash_that_leaves_no_report_is_found_by_the_sweep(serving):
    serving.commit("crash", {"lib.py": "import os\ndef work(): os._exit(1)"})
    assert night(serving)["edit"] == "end-probation"


def test_it_says_why_no_result_arrives(repo):
    serving = start(repo, proof=FOUR_PASSES)
    night(serving)
    assert "`unwaive ingest`" in serving.sweep()["test_a"]["evidence"]
    stage = 'stage = [{name = "s", platform = "A", list = "a.txt"}]\n'
    serving.write(
        {
            "unwaive.toml": stage + serving.read("unwaive.toml"),
            "a.txt": "test_b.py",
            "waives.txt": "full:A/" + serving.read(),
        }
    )
    assert "no stage runs it" in serving.sweep("--platform", "A")["test_a"]["evidence"]


def test_a_held_waiver_does_not_start_it(repo):
    line = f"{TEST} SKIP (fails on Solaris, Windows and macOS)\n"
    start(repo).write({"waives.txt": line})
    assert night(repo, "--once")["held_by"] == "reason"
    assert repo.read() == line


def test_a_plain_list_gets_all_its_passes_from_the_sweep(repo):
    start(repo, 'format = "plain"').write({"waives.txt": TEST + "\n"})
    assert night(repo)["edit"] == "remove"


@pytest.mark.parametrize("has_cases", [False, True])
def test_the_ci_of_a_pull_request_proves_a_mark_elsewhere(repo, has_cases):
    cases = "@pytest.mark.parametrize('n', [1, 2])\n" if has_cases else ""
    test = f"{cases}def test_a({'n' if has_cases else ''}): assert pytest\n"
    settings = f'marks = true\nplatforms = ["A", "B"]\n{QUICK}'
    marked = f"import pytest\n@pytest.mark.skip(reason='{BUG}')\n{test}"
    base = repo.commit("start", {"test_a.py": marked, "unwaive.toml": settings})
    assert "pull request" in repo.sweep("--yes", "--platform", "A")["test_a"]["evidence"]
    repo.commit("Remove the mark", {"test_a.py": f"import pytest\n{test}"})
    assert repo.json("review", "--base", base)["verdict"] != "ready"
    for number in range(2):
        repo.pytest(f"--junitxml=../{number}.xml").expect(0)
        repo.run("ingest", f"../{number}.xml", "--platform", "B").expect(0)
    review = repo.json("review", "--base", base)
    assert review["verdict"] == "ready", review["evidence"]


def test_a_new_neighbour_is_met_before_the_removal(serving):
    run_ci(serving)
    serving.commit("spoil", {"test_0.py": "import lib\ndef test_first(): lib.work = None"})
    row = night(serving)
    assert (row["verdict"], row["edit"]) == ("failing", None)


def test_where_neighbours_are_dear_their_earlier_runs_in_ci_do(serving):
    run_ci(serving)
    neighbour = COUNTER + "def test_b(): attempt('b')"
    serving.commit(
        "slow", {"test_b.py": neighbour, ".test_durations": '{"test_b.py::test_b": 5000}'}
    )
    assert night(serving)["edit"] == "remove"
    assert serving.attempts("b") == 0


def test_no_test_is_freed_that_leans_on_one_that_is_skipped_again(repo):
    source = "built = []\ndef test_build(): built.append(1); assert 0\ndef test_use(): assert built"
    lines = [f"test_a.py::test_{name} XFAIL ({BUG}) # probation\n" for name in ("build", "use")]
    start(repo).commit("two", {"test_a.py": source, "waives.txt": "".join(lines)})
    for _ in range(3):
        run_ci(repo)
    repo.sweep("--apply")
    repo.pytest().expect(0)
    assert "test_use" in repo.read()


def test_a_slow_shared_fixture_is_not_cut_short(repo):
    source = """
        import pytest, time
        @pytest.fixture(scope="module")
        def model(): time.sleep(1.2)
        def test_a(model): pass
        def test_b(model): pass
    """
    line = f"{TEST} XFAIL ({BUG}) # probation (limit 1s)"
    repo.write({"test_a.py": source, "waives.txt": line, "unwaive.toml": ""})
    assert "1 passed, 1 xpassed" in repo.pytest("-p", "pytest_timeout").out


def test_a_bad_node_under_the_xfail_is_recognised(serving):
    serving.commit("node", {"lib.py": "def work(): raise OSError('uncorrectable ECC error')"})
    run_ci(serving)
    assert serving.json("results", TEST)["results"][-1]["status"] == "infrastructure"


def test_it_never_overrules_a_skip_that_must_stay(repo):
    lines = f"test_a.py SKIP (segfaults on Solaris and Windows)\n{SKIP}"
    start(repo).write({"waives.txt": lines})
    night(repo)
    assert repo.attempts("a") == 0
    night(repo, "--once")
    assert "XFAIL" not in repo.read()


def test_two_lines_of_one_test_enter_as_one_with_both_bugs(repo):
    start(repo).write({"waives.txt": SKIP + SKIP.replace(BUG, BUG + "2")})
    night(repo)
    assert repo.read() == f"{TEST} XFAIL ({BUG}) # probation (limit 11s) # {BUG}2\n"


def test_failures_from_before_the_waiver_are_no_setback(repo):
    start(repo).commit("Unwaive", {"waives.txt": ""})
    report_from_ci(repo, XFAILED, 3)
    repo.commit("Waive", {"waives.txt": SKIP})
    assert night(repo)["edit"] == "start-probation"


def test_naming_a_test_on_probation_runs_it(serving):
    report_from_ci(serving, XFAILED)
    assert night(serving, TEST)["verdict"] == "unproven"


def test_a_frequent_flake_does_not_stay_on_it(serving):
    for inside in (XFAILED, "", XFAILED, "", XFAILED, ""):
        report_from_ci(serving, inside)
    assert night(serving)["edit"] == "end-probation"
