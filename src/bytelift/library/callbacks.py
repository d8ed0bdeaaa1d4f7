"""Functions that do nothing with a callback but call it, so that a twin can stand in for it."""

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.prospects import is_machinery
from bytelift.capture.rules import rule
from bytelift.capture.twins import called_back
from bytelift.capture.values import NONE, Function, Known, Method, Table, Value

#: By name, since SciPy need not be installed. The callback comes first.
_SOLVERS = {
    "scipy.optimize": "basinhopping bisect brenth brentq curve_fit differential_evolution dual_annealing "
    "fmin fsolve least_squares leastsq minimize minimize_scalar newton root root_scalar",
    "scipy.integrate": "dblquad nquad odeint quad solve_bvp solve_ivp tplquad",
}
#: Options through which the callback may reach other processes, where a twin cannot be pickled, or the user's
#: code. With each, the type of value that is harmless.
_OUTLETS = {"workers": type(None), "method": str, "polish": bool}
_NESTED_OPTIONS = ("options", "minimizer_kwargs")
#: With more positional arguments, one might be such an option.
_MOST_POSITIONAL, _USUALLY_POSITIONAL = {"minimize": 3, "solve_ivp": 3, "dblquad": 6, "tplquad": 8}, 4


def _places(c: Capture, keywords: Value, args: tuple[Value, ...]) -> dict[str, int]:
    names = c.known(keywords)
    return {name: place for place, name in enumerate(names, len(args) - len(names))}


def _are_harmless(options: dict[str, Value]) -> bool:
    nested = [options[name] for name in _NESTED_OPTIONS if options.get(name, NONE) is not NONE]
    return all(isinstance(each, Table) and _are_harmless(each.entries) for each in nested) and all(
        options[name].python_type is kind for name, kind in _OUTLETS.items() if name in options
    )


@rule(called_back, Function)
def _of_solver(c: Capture, callee: Function, keywords: Value, *args: Value) -> Value | None:
    solver, places = callee.example(c), _places(c, keywords, args)
    package = ".".join(str(solver.__module__).split(".")[:2]) if is_machinery(solver) else ""
    if package not in _SOLVERS or solver.__name__ not in _SOLVERS[package].split():
        return None
    if not 0 < len(args) - len(places) <= _MOST_POSITIONAL.get(solver.__name__, _USUALLY_POSITIONAL):
        return None
    return c.integer(0) if _are_harmless({name: args[place] for name, place in places.items()}) else None


@rule(called_back, (Known, Method))
def _of_builtin(c: Capture, callee: Value, keywords: Value, *args: Value) -> Value | None:
    function = callee.function if isinstance(callee, Method) else callee
    known, places = function.value if isinstance(function, Known) else None, _places(c, keywords, args)
    if any(known is each for each in (sorted, min, max, list.sort)) and "key" in places:
        return c.integer(places["key"])
    is_along_axis = known is np.apply_along_axis and len(args) - len(places) >= 3
    return c.integer(0) if is_along_axis and args[2].python_type is np.ndarray else None
