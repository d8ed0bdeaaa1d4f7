"""Kernels with several results."""

import numpy as np
import pytest

from tests.passes.inspecting import regions_of


def kernels_in(function, *calls):
    return sum(
        node.op == "call_words" and node.attr.name == "run_job"
        for node in regions_of(function, *calls)[0].nodes()
    )


def step(x, y):
    shared = np.exp(x[::-1].copy() - y)
    first = x + 1 / shared
    x / (y - 1)
    return first, (first * y).astype(np.complex64), shared > y


@pytest.mark.parametrize("shape", [(700,), (40, 9)])
def test_results_that_share_operands_come_from_one_kernel(shape):
    x, y = 1 + np.random.default_rng(0).random((2, *shape))
    assert kernels_in(step, (x, y), (x, y * 1e3), (x, y // 1), (x[:7], y[:7]), (x[:0], y[:0])) == 1


def test_a_result_that_is_read_in_between_or_at_other_positions_comes_first():
    def shifted(x):
        first = x * 2
        return first[::-1] + x

    def looked_at(x):
        first = x * 2
        return x + first[5]

    for function in (shifted, looked_at):
        assert kernels_in(function, (np.arange(40.0),)) == 2
