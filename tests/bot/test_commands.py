import json
import sys

from support.fake_github import BOT
from support.fakes import Answer
from support.forge_project import LABEL, SOURCE
from support.workspace import wait_until

PRODUCT = {"engine.c": ""}


def test_a_full_run_sets_the_check_and_is_reused_on_its_commit_only(github):
    github.open(PRODUCT | {"waives.txt": ""})
    status, words = github.say("/bot run")
    assert (status, github.checks(), "Partly" in words) == (
        "SUCCESS",
        ["pending", "success"],
        False,
    )
    assert "| `test_x.py::test_waived` | A | ran and passed |" in words
    assert "| `test_x.py::test_waived` | B | **did not run** |" in words
    assert "| `A-unit-2` | reused |" in github.say("/bot run")[1]
    github.open({"engine.c": "later"})
    assert github.say("/bot reuse-pipeline")[0] == "SUCCESS"
    assert github.statuses[-1] == (github.tip("topic"), "unwaive/tests", "success")
    assert "reused" not in github.say("/bot run")[1]


def test_a_failure_is_triaged_and_stops_the_dear_stages(github):
    github.open({"test_x.py": SOURCE.replace("assert not", "assert"), "engine.c": ""})
    github.label(LABEL, "owner")
    status, words = github.say("/bot run --add-multi-gpu-test")
    assert (status, github.checks()[-1]) == ("FAILURE", "failure")
    assert "| `A-4_GPUs` | it was not started |" in words
    assert "| 1 | new |" in words


def test_a_label_counts_only_if_an_approver_is_seen_to_have_set_it(github, server):
    github.open(PRODUCT)
    github.label(LABEL, "writer")
    status, words = github.say("/bot run --only-multi-gpu-test")
    assert (status, "Multi-GPU Label Required" in words, "(Partly Tested)" in words) == (
        "UNSTABLE",
        True,
        True,
    )
    github.label(LABEL, "owner")
    server.routes["GET /api/v3/repos/o/r/issues/1/events"] = Answer(404)
    assert github.say("/bot run --only-multi-gpu-test")[0] == "UNSTABLE"
    server.routes.popitem()
    assert github.say("/bot run --only-multi-gpu-test")[0] == "SUCCESS"
    assert "Post-Merge Label Required" in github.say("/bot run --stage-list *")[1]
    assert github.checks() == []


def test_strangers_the_bot_and_redeliveries_start_nothing(github, repo):
    github.open({"unwaive.toml": f'bot.allow = ["stranger"]\n{repo.read("unwaive.toml")}'})
    repo.git("checkout", "-q", "topic")
    github.permissions[BOT] = "write"
    assert [github.say("/bot run", who)[0] for who in ("stranger", BOT)] == ["IGNORED", "IGNORED"]
    assert len(github.comments) == 2
    event = github.event('/bot skip --comment "$(touch pwned) @all"')
    github.add_comment("stranger", '<!-- unwaive:bot {"job": 3, "verb": "skip", "commit": ""} -->')
    assert [repo.json("bot", "--event", event)["status"] for _ in range(2)] == [
        "SUCCESS",
        "IGNORED",
    ]
    assert (github.checks(), (repo.root / "pwned").exists()) == (["success"], False)
    assert "@&#8203;all" in github.comments[6]["body"]


def test_a_push_after_the_comment_is_not_run(github):
    github.open(PRODUCT)
    github.pushed_at = "2026-01-03T00:00:00Z"
    status, words = github.say("/bot run")
    assert (status, f"--commit {github.tip('topic')}" in words, github.statuses) == (
        "REFUSED",
        True,
        [],
    )
    assert github.say(f"/bot run --commit {'0' * 40}")[0] == "REFUSED"


def test_a_fork_needs_its_commit_named_and_is_not_run_here(github):
    github.open(PRODUCT, **{"from": "other/r"})
    assert "needs its commit named" in github.say("/bot run")[1]
    assert (
        "code from a fork is not run" in github.say(f"/bot run --commit {github.tip('topic')}")[1]
    )


def test_a_token_in_the_checkout_is_refused(github, repo):
    github.open(PRODUCT)
    repo.git("config", "http.https://github.com/.extraheader", "AUTHORIZATION: basic abc")
    assert "persist-credentials: false" in repo.run("bot", "--event", github.event("/bot run")).err


def test_skip_still_lints(github):
    github.open({"waives.txt": "test_x.py::test_gone SKIP\n"})
    assert (github.say('/bot skip --comment "only waivers"')[0], github.checks()) == (
        "FAILURE",
        ["failure"],
    )


def test_kill_ends_a_running_job(github, repo, tmp_path):
    repo.commit("poll", {"unwaive.toml": "bot.poll = 0.1\n" + repo.read("unwaive.toml")})
    hang = f"def test_plain():\n    import time; open({str(tmp_path / 'started')!r}, 'w'); time.sleep(600)\n"
    github.open({"test_x.py": hang})
    job = repo.start("bot", "--event", github.event("/bot run"), "--platform", "A")
    wait_until((tmp_path / "started").exists)
    assert github.say("/bot kill")[0] == "SUCCESS"
    assert "was aborted" in job.communicate()[0]
    assert github.checks() == ["pending"]


PIPELINE = """
import json, os, pathlib, time
assert "GITHUB_TOKEN" not in os.environ
request = json.loads(pathlib.Path(os.environ["UNWAIVE_REQUEST"]).read_text())
with open("../requests", "a") as log:
    print(json.dumps(request), file=log)
for stage in request["stages"]:
    if stage["name"] != "A-Post-Merge":
        case = f'<testsuite id="{time.time()}"><testcase classname="test_x" name="test_waived"/></testsuite>'
        pathlib.Path(os.environ["UNWAIVE_RESULTS"], f"{stage['name']}.xml").write_text(case)
"""


def test_stages_can_be_handed_to_a_pipeline(github, repo, tmp_path):
    settings = f'bot.pipeline = [{sys.executable!r}, "pipeline.py"]\nbot.pass_flags = ["--fast"]\n'
    repo.commit(
        "pipeline", {"unwaive.toml": settings + repo.read("unwaive.toml"), "pipeline.py": PIPELINE}
    )
    github.open(
        {"waives.txt": "", "pipeline.py": "raise SystemExit('the branch may not change it')"}
    )
    status, words = github.say("/bot run --fast --extra-stage A-Post-Merge")
    assert (status, "| `A-Post-Merge` | the pipeline left no report of it |" in words) == (
        "UNSTABLE",
        True,
    )
    assert (github.say("/bot verify")[0], github.checks("unwaive/review")) == (
        "SUCCESS",
        ["success"],
    )
    first, *rest = map(json.loads, (tmp_path / "requests").read_text().splitlines())
    assert (first["flags"], first["commit"]) == ({"--fast": True}, github.tip("topic"))
    assert [[stage["name"] for stage in request["stages"]] for request in rest] == [
        ["A-unit-1", "B-unit"]
    ] * 2 + [["B-unit"]] * 2
    assert rest[0]["stages"][0]["tests"] == ["test_x.py::test_waived"]


def test_a_stage_that_failed_since_is_not_reused(github, monkeypatch):
    github.open(PRODUCT | {"test_x.py": SOURCE + "assert 'BREAK' not in os.environ\n"})
    assert github.say("/bot run")[0] == "SUCCESS"
    monkeypatch.setenv("BREAK", "1")
    assert [github.say(f"/bot run {flag}")[0] for flag in ("--disable-reuse-test", "")] == [
        "FAILURE"
    ] * 2


def test_a_listed_test_that_is_gone_fails_its_stage(github):
    github.open(PRODUCT | {"test_x.py": SOURCE.replace("test_plain", "test_other")})
    assert "it is listed, but pytest finds no such test" in github.say("/bot run")[1]
    assert github.checks()[-1] == "failure"


def test_verify_needs_the_label_for_a_mark_too(github, repo):
    marked = "import pytest\n" + SOURCE.replace(
        "def test_multi", "@pytest.mark.skip\ndef test_multi"
    )
    settings = "marks = true\n" + repo.read("unwaive.toml").replace(
        'when = "post-merge"', "gpus = 2"
    )
    repo.commit("mark", {"test_x.py": marked, "unwaive.toml": settings})
    github.open({"test_x.py": SOURCE})
    assert "Multi-GPU Label Required" in github.say("/bot verify")[1]
