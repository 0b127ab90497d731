import numpy as np
import pytest

from novelcap.evaluation.intervals import draws, interval
from novelcap.evaluation.significance import Estimate, p_text, paired_tests

IMAGES = 200
WEIGHTS = np.vstack(list(draws(IMAGES, 1000))) / IMAGES


def estimate(*seeds):
    """From each seed's score on each image."""
    return Estimate([scores.mean() for scores in seeds], [WEIGHTS @ scores for scores in seeds])


def test_the_bootstrap_matches_the_normal_interval_and_pairing_sharpens_it():
    first = np.random.default_rng(1).normal(50, 20, IMAGES)
    second = first - np.random.default_rng(2).normal(1, 1, IMAGES)
    normal = first.mean() + np.array([-1.96, 1.96]) * first.std() / IMAGES**0.5
    assert estimate(first).interval() == interval(WEIGHTS @ first) == pytest.approx(normal, abs=0.3)
    tests = paired_tests({0: estimate(first), 1: estimate(second)})
    assert 0.8 < tests[0, 1].interval[0] < tests[0, 1].difference < tests[0, 1].interval[1] < 1.2
    assert tests[1, 0].interval == [-bound for bound in reversed(tests[0, 1].interval)]
    assert p_text(tests[0, 1].p_corrected, tests[0, 1].floor) == "< 0.002"
    same = paired_tests({0: estimate(first), 1: estimate(first)})[0, 1]
    assert (same.interval, same.p) == ([0, 0], 1)


def test_the_resamples_are_those_of_stored_results():
    rng = np.random.default_rng(0)
    assert next(draws(5, 2)).tolist() == [np.bincount(rng.integers(5, size=5), None, 5).tolist() for _ in "12"]


def test_seeds_alone_give_students_interval():
    # The mean is 12, its standard error 2 / sqrt(3), and t is 4.303.
    assert estimate(*(np.full(IMAGES, value) for value in (10.0, 12, 14))).interval() == pytest.approx(
        [7.03, 16.97], abs=0.01
    )


def share_called_different(seeds, seed_spread, advantage=0.0, pool_seeds=False, cases=400):
    """Images differ in difficulty, each method has its own luck on each image, and each seed its own level."""
    rng, called = np.random.default_rng(0), 0
    for _ in range(cases):
        difficulty, rows = rng.normal(50, 20, IMAGES), {}
        for method in (0, 1):
            own = difficulty + method * advantage + rng.normal(0, 7, IMAGES)
            runs = [own + rng.normal(0, seed_spread) + rng.normal(0, 3, IMAGES) for _ in range(seeds)]
            rows[method] = estimate(np.mean(runs, axis=0)) if pool_seeds else estimate(*runs)
        called += paired_tests(rows)[0, 1].p < 0.05
    return called / cases


@pytest.mark.parametrize(("seeds", "seed_spread"), [(2, 2), (3, 0.5), (3, 3), (5, 3)])
def test_equal_methods_whose_seeds_differ_are_rarely_called_different(seeds, seed_spread):
    assert share_called_different(seeds, seed_spread) <= 0.07


def test_the_images_alone_would_often_call_them_different():
    assert share_called_different(3, 3, pool_seeds=True, cases=100) > 0.3


def test_a_real_difference_is_still_found():
    assert share_called_different(3, 1, advantage=5, cases=100) > 0.8


def test_the_correction_is_holms_over_all_pairs():
    rng = np.random.default_rng(3)
    tests = paired_tests({row: estimate(rng.normal(0.08 * row, 1, IMAGES)) for row in range(3)})
    ordered = sorted((tests[pair] for pair in [(0, 1), (0, 2), (1, 2)]), key=lambda test: test.p)
    assert ordered[0].p > ordered[0].floor
    expected = np.minimum(np.maximum.accumulate([test.p * (3 - rank) for rank, test in enumerate(ordered)]), 1)
    assert [test.p_corrected for test in ordered] == pytest.approx(expected)


def test_a_large_difference_passes_the_correction_for_many_rows():
    rng = np.random.default_rng(0)
    tests = paired_tests({row: estimate(rng.normal(5 * (row == 0), 1, IMAGES)) for row in range(10)})
    assert tests[0, 9].p_corrected == tests[0, 9].floor
    assert min(tests[1, row].p_corrected for row in range(2, 10)) > 0.05


@pytest.mark.parametrize(
    ("p", "resamples", "text"), [(0.0314, 1000, "0.031"), (2 / 101, 100, "< 0.02"), (1, 100, "1.000")]
)
def test_a_p_value_as_text(p, resamples, text):
    assert p_text(p, 2 / (resamples + 1)) == text


def test_more_resamples_begin_with_the_same_ones():
    few, many = (np.vstack(list(draws(7, resamples))) for resamples in (130, 250))
    assert many.shape == (250, 7)
    assert (many[:130] == few).all()
    assert (many.sum(axis=1) == 7).all()
