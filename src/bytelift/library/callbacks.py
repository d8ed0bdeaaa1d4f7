"""Functions that do nothing with a callback but call it, so that a twin can stand in for it."""

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.prospects import is_machinery
from bytelift.capture.rules import rule
from bytelift.capture.twins import called_back
from bytelift.capture.values import Function, Known, Method, Table, Value, walk

#: By name, since SciPy need not be installed. The callback comes first.
_SOLVERS = {
    "scipy.optimize": "basinhopping bisect brenth brentq curve_fit differential_evolution dual_annealing "
    "fmin fsolve least_squares leastsq minimize minimize_scalar newton root root_scalar",
    "scipy.integrate": "dblquad nquad odeint quad solve_bvp solve_ivp tplquad",
}
#: With more, one of them might be `method` or `workers`.
_MOST_POSITIONAL = {"minimize": 3, "solve_ivp": 3, "root": 3, "minimize_scalar": 4}
_USUALLY_POSITIONAL = 6


def _places(c: Capture, keywords: Value, args: tuple[Value, ...]) -> dict[str, int]:
    names = c.known(keywords)
    return {name: place for place, name in enumerate(names, len(args) - len(names))}


@rule(called_back, Function)
def _of_solver(c: Capture, callee: Function, keywords: Value, *args: Value) -> Value | None:
    """Not with `workers`, as a twin cannot be pickled, nor with a `method` of the user's."""
    solver, places = callee.example(c), _places(c, keywords, args)
    package = ".".join(str(solver.__module__).split(".")[:2]) if is_machinery(solver) else ""
    if package not in _SOLVERS or solver.__name__ not in _SOLVERS[package].split():
        return None
    tables = [part for part in walk(args[1:]) if part.python_type is dict]
    is_plain = (
        0 < len(args) - len(places) <= _MOST_POSITIONAL.get(solver.__name__, _USUALLY_POSITIONAL)
        and all(isinstance(table, Table) and "workers" not in table.names for table in tables)
        and "workers" not in places
        and ("method" not in places or args[places["method"]].python_type is str)
    )
    return c.integer(0) if is_plain else None


@rule(called_back, (Known, Method))
def _of_builtin(c: Capture, callee: Value, keywords: Value, *args: Value) -> Value | None:
    function = callee.function if isinstance(callee, Method) else callee
    known, places = function.value if isinstance(function, Known) else None, _places(c, keywords, args)
    if any(known is each for each in (sorted, min, max, list.sort)) and "key" in places:
        return c.integer(places["key"])
    is_along_axis = known is np.apply_along_axis and len(args) - len(places) >= 3
    return c.integer(0) if is_along_axis and args[2].python_type is np.ndarray else None
