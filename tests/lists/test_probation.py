from pathlib import Path

import pytest

from unwaive.lists import probation
from unwaive.lists.document import parse
from unwaive.lists.merge import merge
from unwaive.lists.spec import ListSpec

SKIP = "a.py::t SKIP (bug)"
SERVING = "a.py::t XFAIL (bug) # probation (limit 20s)"


def read(*lines):
    return parse(
        "".join(f"{line}\n" for line in ("a.py::other SKIP", *lines)).encode(),
        ListSpec(Path("waives.txt")),
    )


@pytest.mark.parametrize(
    ("comment", "is_serving", "limit", "rest"),
    [
        ("probation", True, None, ""),
        ("Probation ( limit 30 s )", True, 30, ""),
        ("probation: see the log", True, None, "see the log"),
        ("probation (limit 5s) # see the log", True, 5, "see the log"),
        ("probation # #12", True, None, "#12"),
        ("see the log # probation", True, None, "see the log"),
        ("failed its probation", False, None, "failed its probation"),
    ],
)
def test_the_comment(comment, is_serving, limit, rest):
    waiver = read(f"a.py::t XFAIL (bug) #{comment}").waivers[1]
    assert probation.is_on_probation(waiver) == is_serving
    assert probation.time_limit_of(waiver) == limit
    assert probation.off_probation(waiver).comment == rest


@pytest.mark.parametrize(
    ("base", "one", "other", "merged"),
    [
        ([SKIP], [SERVING], [], []),
        ([SKIP], [SERVING], [SKIP.replace("bug", "more")], [SERVING.replace("bug", "more")]),
        ([SKIP], [SERVING], [SERVING.replace("20", "30")], [SERVING.replace("20", "30")]),
        (
            [SKIP],
            [f"full:A/{SERVING}", f"full:B/{SKIP}"],
            [f"full:A/{SKIP}", f"full:B/{SERVING}"],
            [f"full:A/{SERVING}", f"full:B/{SERVING}"],
        ),
        (
            [SERVING],
            [f"full:A/{SERVING}", f"full:B/{SKIP}"],
            [f"full:A/{SKIP}", f"full:B/{SERVING}"],
            [f"full:A/{SKIP}", f"full:B/{SKIP}"],
        ),
    ],
)
def test_merges_of_probation(base, one, other, merged):
    for ours, theirs in ((one, other), (other, one)):
        result = merge(read(*base), read(*ours), read(*theirs))
        assert [line.strip() for line in result.document.lines[1:]] == merged


def test_a_removal_does_not_hold_against_a_failed_probation():
    assert merge(read(SERVING), read(), read(SKIP)).conflicts == ["a.py::t"]
