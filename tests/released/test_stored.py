"""What users stored with release 8c76bd3 opens, whole."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("8c76bd3")
SWEPT = {
    ("test_x.py::test_broken", "failed"): 1,
    ("test_x.py::test_mended", "passed"): 4,
    ("test_x.py::test_sizes[large]", "failed"): 1,
    ("test_x.py::test_sizes[small]", "passed"): 4,
}
REPORTED = {("test_x.py::test_reported", "failed"): 1}
EVERY_RESULT = """
    SELECT test, status, time, detail, key, runs.platform, "commit", changes, environment, setting
    FROM outcomes JOIN series ON series.id = series_id JOIN runs ON runs.id = run_id
"""


@pytest.fixture
def clone(repo):
    """The project as it was then, with an origin that has no results."""
    repo.git("init", "-q", "--bare", "../origin.git")
    repo.git("remote", "add", "origin", "../origin.git")
    repo.git("pull", "-q", STORED / "repository.bundle", "main")
    return repo


def results_in(store):
    with closing(sqlite3.connect(f"{store.as_uri()}?immutable=1", uri=True)) as connection:
        return set(connection.execute(EVERY_RESULT))


def assert_holds(project, expected):
    waivers = project.sweep("--no-run")
    assert waivers["test_broken"]["verdict"] == "failing"
    assert "still broken" in waivers["test_broken"]["evidence"]
    assert "test_sizes[large]" in waivers["test_sizes"]["evidence"]
    results = results_in(project.root / ".unwaive/results.sqlite")
    assert Counter((test, status) for test, status, *_ in results) == expected
    assert results <= results_in(STORED / "results.sqlite")


def test_a_store_opens(clone):
    clone.write({".unwaive/results.sqlite": (STORED / "results.sqlite").read_bytes()})
    assert_holds(clone, SWEPT | REPORTED)


def test_an_export_is_ingested(clone):
    assert clone.json("ingest", STORED / "export.json")["stored"] == sum(SWEPT.values())
    assert_holds(clone, SWEPT)


def test_a_results_ref_is_read(clone):
    clone.git("-C", "../origin.git", "fetch", "-q", STORED / "repository.bundle", "refs/*:refs/*")
    assert_holds(clone, SWEPT | REPORTED)


def test_a_recorded_collection_settles_what_the_source_cannot(clone):
    clone.waive("test_x.py::test_sizes[large]", "test_x.py::test_sizes[huge]")
    clone.run("check").expect(0)
    (clone.root / ".unwaive/collected").mkdir()
    shutil.copy(STORED / "collected.json", clone.root / ".unwaive/collected/A.json")
    found = [(each["code"], each["test"]) for each in clone.json("check")["diagnostics"]]
    assert found == [("missing-test", "test_x.py::test_sizes[huge]")]


def test_the_bot_reads_its_journal(github):
    github.open({"engine.c": ""})
    text = (STORED / "journal.json").read_text()
    journal = json.loads(text.replace(json.loads(text)["commit"], github.tip("topic")))
    github.comments |= {comment["id"]: comment for comment in journal["comments"]}
    assert "| `A-unit-1` | reused |" in github.say("/bot run").words
    assert github.say("/bot reuse-pipeline").status == "SUCCESS"
