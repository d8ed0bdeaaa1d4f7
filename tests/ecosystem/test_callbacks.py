"""Libraries that call a jitted function get what they get from the plain one."""

import numpy as np
import pytest

import bytelift
from tests.oracle import differences, ran_native_code


def check(use, function):
    jitted = bytelift.jit(function)
    assert not list(differences(use(function), use(jitted)))
    assert ran_native_code(jitted)


def test_minimize():
    optimize = pytest.importorskip("scipy.optimize")

    def rosenbrock(x, steepness):
        return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def use(function):
        found = optimize.minimize(function, np.zeros(4), args=(100.0,))
        return found.x, found.fun, found.nfev

    check(use, rosenbrock)


def test_solve_ivp():
    integrate = pytest.importorskip("scipy.integrate")

    def lorenz(t, state):
        x, y, z = state
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    check(lambda function: integrate.solve_ivp(function, (0, 5), [1.0, 1.0, 1.0]).y, lorenz)


@pytest.mark.ecosystem
def test_apply_ufunc():
    xarray = pytest.importorskip("xarray")
    data = xarray.DataArray(np.random.default_rng(0).random((6, 50)), dims=("place", "time"))

    def smoothed(series, *, weight):
        level = series[0]
        for value in series:
            level += weight * (value - level)
        return level

    def use(function):
        options = {"input_core_dims": [["time"]], "vectorize": True, "kwargs": {"weight": 0.1}}
        return xarray.apply_ufunc(function, data, **options).values

    check(use, smoothed)
    check(lambda function: xarray.apply_ufunc(function, data, data.T).values, lambda x, y: np.sqrt(x * x + y))


@pytest.mark.ecosystem
def test_rolling_apply():
    pandas = pytest.importorskip("pandas")
    prices = pandas.Series(np.random.default_rng(0).random(200))

    def drawdown(window):
        peak = worst = 0.0
        for price in window:
            peak = max(peak, price)
            worst = max(worst, peak - price)
        return worst

    check(lambda function: prices.rolling(20).apply(function, raw=True).to_numpy(), drawdown)
