import pytest

from unwaive.proof.rule import required_passes
from unwaive.settings.schema import ProofSettings


@pytest.mark.parametrize(
    ("record", "passes"),
    [
        ("", 14),
        ("P" * 9, 14),
        ("F", 14),
        ("F" * 100, 10),
        ("F" * 100 + "PPP", 10),
        ("P" * 500 + "F" * 20, 13),
        ("PF", 35),
        ("P" * 13 + "F", 234),
        ("F" * 100 + "P" * 9 + "F", 168),
    ],
)
def test_passes_asked(record, passes):
    assert required_passes([letter == "P" for letter in record], ProofSettings()).passes == passes


def test_settings_move_the_demand():
    assert required_passes([], ProofSettings(confidence=0.99)).passes == 20
    assert required_passes([], ProofSettings(min_passes=50)).passes == 50
