"""Runs a line of NumPy code with and without `jit` on seeded arguments, and compares all that it does.

An argument is written as Python, or as an array: `f8[3,4]`, where `*` in place of the dtype draws one.
`f8[3,4]F` is in Fortran's order when plain, and `i8[5]<7` holds indexes for a length of 7. Setting
NUMPY_TRIALS to a number runs that many seeds for each call, and every case of those that are sampled.
"""

import os
import random
import re

import numpy as np

import bytelift
from tests.fuzz.execution import FILENAME, LAYOUTS, make_array, observe_call, shifted
from tests.oracle import differences, ran_native_code

TRIALS = int(os.environ.get("NUMPY_TRIALS", "0"))
DTYPES = ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
_ARRAY = re.compile(r"([*?]|[iufc]\d+)\[([\d,]*)\](F)?(?:<(\d+))?")


def sampled(cases, count):
    return cases if TRIALS else random.Random(0).sample(cases, count)


def _argument(text, rng, *, plain):
    match = _ARRAY.fullmatch(text)
    if not match:
        return eval(text, {"np": np})
    dtype, lengths, fortran, bound = match.groups()
    shape = [int(length) for length in lengths.split(",") if length]
    if dtype == "*":
        dtype = "f8" if plain else rng.choice(DTYPES)
    layout = ("F" if fortran else "C") if plain else rng.choice(LAYOUTS)
    array = make_array(shape or [1], dtype, layout, not plain and rng.random() < 0.3, rng.getrandbits(32))
    if bound:
        lowest = 0 if dtype[0] == "u" else -int(bound)
        array[...] = np.random.default_rng(rng.getrandbits(32)).integers(lowest, int(bound), array.shape)
    return array if shape else array.reshape(())


def _arguments(call, rng, *, plain):
    """Of two arrays that are written alike, the second may overlap the first."""
    texts, arguments = call.split(), []
    for text in texts:
        argument, earlier = _argument(text, rng, plain=plain), texts.index(text)
        is_twin = earlier < len(arguments) and _ARRAY.fullmatch(text) and "<" not in text
        if is_twin and not plain and argument.size and rng.random() < 0.3:
            argument = shifted(arguments[earlier])
        arguments.append(argument)
    return arguments


def _owners(result):
    items = result if isinstance(result, tuple) else (result,)
    return [item.flags.owndata for item in items if isinstance(item, np.ndarray)]


def check(code, *calls, compiled=True):
    """The code's last statement is its result, and each call lists the arguments a, b, c and so on.

    The first call is made on plain arrays, and must run without a break if `compiled`. Then calls are made on
    arrays of random layouts, which may hold extreme values and may overlap.
    """
    *steps, result = code.split("; ")
    names = "abcdefg"[: len(calls[0].split())]
    body = "".join(f"    {step}\n" for step in steps)
    scope = {"np": np}
    exec(compile(f"def case({', '.join(names)}):\n{body}    return {result}", FILENAME, "exec"), scope)
    jitted = bytelift.jit(scope["case"])

    def compare(call, seed, *, plain):
        seen = []
        for function in (scope["case"], jitted):
            rng = random.Random(f"{code} {call} {seed}")
            arguments = _arguments(call, rng, plain=plain)
            outcome = observe_call(function, dict(zip(names, arguments, strict=True)))
            seen.append(outcome | {"owners": _owners(outcome["result"])})
        forms = [(x.dtype.str, x.shape, x.strides) if isinstance(x, np.ndarray) else x for x in arguments]
        found = list(differences(*seen))
        assert not found, f"{code} of {forms}, seed {seed}: {found}"
        return seen[0]

    first = compare(calls[0], 0, plain=True)
    if compiled and not first["exception"] and not first["warnings"]:
        reasons = [each.reason for each in bytelift.explain(jitted).breaks]
        assert not reasons, f"{code}: {reasons}"
        assert ran_native_code(jitted), code
    for call in calls[1:]:
        compare(call, 0, plain=True)
    for seed in range(TRIALS or 1):
        # A function holds only a few versions, so each seed starts afresh.
        scope["case"].__code__ = scope["case"].__code__.replace()
        jitted = bytelift.jit(scope["case"])
        for call in calls if TRIALS else calls[:1]:
            compare(call, seed, plain=False)
