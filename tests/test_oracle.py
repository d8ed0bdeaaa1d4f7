"""The comparisons that tests and benchmarks rely on notice what they must."""

import numpy as np
import pytest

from benchmarks import agreement
from tests.oracle import differences

SQUARE = np.arange(4.0).reshape(2, 2)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (1, True),
        (1.0, np.float64(1)),
        (0.0, -0.0),
        (1.0, 1.0 + 2**-52),
        (0j, complex(0, -0.0)),
        (np.nan, np.inf),
        ([1, 2], [1]),
        ({1: 0, 2: 0}, {2: 0, 1: 0}),
        (SQUARE, SQUARE.astype("f4")),
        (SQUARE, np.asfortranarray(SQUARE)),
        (SQUARE, np.broadcast_to(SQUARE, (2, 2))),
    ],
)
def test_difference_is_seen(expected, actual):
    assert list(differences([expected], [actual]))
    assert not list(differences([actual], [actual]))


def test_only_nans_and_approximate_cases_have_slack():
    assert not list(differences(np.nan, -np.nan))
    assert not list(differences(1.0, 1.0 + 2**-50, approximate=True))
    assert list(differences(1.0, 1.0 + 2**-20, approximate=True))


@pytest.mark.parametrize(
    ("actual", "verdict"),
    [
        ((SQUARE.copy(), {"count": 10**9}), "same bits"),
        ((SQUARE + 1e-12, {"count": 10**9}), "close"),
        ((SQUARE + 1e-3, {"count": 10**9}), "wrong"),
        ((SQUARE * np.nan, {"count": 10**9}), "wrong"),
        ((SQUARE.ravel(), {"count": 10**9}), "wrong"),
        ((SQUARE, {"count": 10**9 + 1}), "wrong"),
        ((SQUARE, {}), "wrong"),
    ],
)
def test_benchmark_verdict(actual, verdict):
    expected = agreement.leaves((SQUARE, {"count": 10**9}))
    assert agreement.verdict(expected, agreement.leaves(actual), tolerance=1e-5) == verdict


def test_benchmark_verdict_skips_only_uninitialised_elements():
    expected = agreement.mask_differences([np.array([1.0, 0.0])], [np.array([1.0, 3.0])])
    assert agreement.verdict(expected, [np.array([1.0, 77.0])], tolerance=1e-5) == "same bits"
    assert agreement.verdict(expected, [np.array([2.0, 0.0])], tolerance=1e-5) == "wrong"
