import pytest
import stats


def test_mean():
    assert stats.mean([1, 2, 3]) == 2


def test_mean_of_nothing():
    assert stats.mean([]) is None


def test_variance_of_large_values():
    assert stats.variance([1e6, 1e6 + 1, 1e6 + 2]) == pytest.approx(2 / 3, rel=0.01)


@pytest.mark.parametrize(
    ("values", "middle"), [([3, 1, 2], 2), ([1, 2, 3, 4], 2.5)], ids=["odd", "even"]
)
def test_median(values, middle):
    assert stats.median(values) == middle


def test_mode_of_a_tie():
    # Which of two strings a set yields first changes from process to process.
    assert stats.mode(["left", "right"]) == "left"


def test_root_of_a_negative_number():
    with pytest.raises(ValueError):
        stats.square_root(-1)


def test_mean_on_the_gpu():
    if stats.BACKEND != "cuda":
        pytest.skip("needs the cuda back end")
    assert stats.mean([1, 2, 3]) == 2


def test_total_of_a_billion():
    assert stats.total(1 for _ in range(10**9)) == 10**9
