"""Rewrites that avoid a break, found by its reason. The first row that matches applies."""

import itertools
import re

#: Seconds from which a call's own work outweighs the break.
_SLOW_CALL = 20e-6
_FOR_SLOW_CALLS = (
    "The time goes into the call itself, which compiling does not shorten. Call it less often or on less"
    " data, reuse its result, or write its work as a plain loop."
)
_FOR_QUICK_CALLS = (
    "Move it out of the code that runs often: call it once on all the data, or write its work in plain"
    " Python, which is inlined."
)

_ITERTOOLS = "|".join(name for name in dir(itertools) if not name.startswith("_"))

_REWRITES = {
    r"call of (print|.*\.(write|debug|info|warning|set_description))\b|code in (logging|tqdm)": (
        "Collect the values in a list or an array and write them after the loop, or write only every"
        " thousandth pass."
    ),
    r"call of time\.sleep": "This is waiting, which no compiler shortens. Wait less, or less often.",
    r"call of (time|datetime)\.": (
        "Read the clock before and after the loop, or only every thousandth pass."
    ),
    rf"call of itertools\.|iteration on ({_ITERTOOLS})$": (
        "Write the loops out with `for` and `range`, `zip` or `enumerate`."
    ),
    r"cache that tells types apart": "Leave out typed=True, unless 1 and 1.0 must be cached apart.",
    r"adding to a long string": "Collect the pieces in a list, and join them after the loop.",
    r"only Python code can hash|`__hash__` of its own": (
        "Use a number, a string or a tuple of them as the key."
    ),
    r"only Python code can compare": "Compare or sort by a number, a string or a tuple of them, with no NaN.",
    r"call of (re\.|Pattern\.)|code in re\b": (
        "For a fixed text, str.find, split, startswith and `in` are compiled. Otherwise parse before the"
        " loop."
    ),
    r"call of numpy\.(vectorize|apply_along_axis|apply_over_axes|fromfunction|frompyfunc)": (
        "Write it as a `for` loop: the loop is compiled, with the function inlined."
    ),
    r"call of .*\(.*where=": "Write np.where(condition, x, y), or assign through a mask: a[mask] = ...",
    r"code in (statistics|fractions|decimal)|call of decimal\.": (
        "If float precision is enough, use floats with sum, np.mean or np.std."
    ),
    r"code in copy\b": "Copy the parts yourself: list(x), dict(x) or array.copy().",
    r"code in (pandas|xarray|polars)|\b(DataFrame|Series|DataArray)\b": (
        "Take the columns out with .to_numpy() before the loop, and work on those arrays."
    ),
    r"\b(Generator|RandomState)\b": (
        "Draw all the numbers in one call before the loop, and index the result."
    ),
    r"call of (locals|vars|eval|exec)\b|may inspect its frame": (
        "Name the variables that are needed instead of looking at the frame, or move this out of the loop."
    ),
    r"often needs the interpreter": "Remove the breaks inside that function, and it will be inlined again.",
    r"too large|already large|nested more than": (
        "Split the function, and decorate its costly parts on their own."
    ),
    r"\bMaskedArray\b|\bmatrix\b(?! product)": (
        "Use plain arrays: np.asarray(x), and a separate mask if you need one."
    ),
    r"\bndarray\b(?!\.)": (
        "Only aligned arrays of numbers or bools in native byte order are compiled. Convert it once with"
        " astype, and keep text in lists."
    ),
    r"float16|longdouble": "Compute in float32 or float64, and convert once at the end.",
    r"memory orders?|C order|evenly|may overlap": (
        "Give the arrays one layout before the loop, with np.ascontiguousarray."
    ),
    r"floating-point error": (
        "NumPy does the work again in order to warn. Avoid the division by zero, overflow or invalid"
        " value, or call the function under np.errstate(all='ignore') if it is intended."
    ),
    r"(64|128) bits|integer overflow": (
        "Keep the number within 64 bits by a modulus or a mask, or convert it with float()."
    ),
    r"key that is missing": (
        "Test with `in`, or use dict.get or a defaultdict, in place of catching KeyError."
    ),
    r"types that keep changing|too many different types|type varies|types that alternate": (
        "Keep each variable, argument and item to one type: start a float sum at 0.0, and convert the"
        " inputs once."
    ),
    r"not a constant": "Write the option as a literal in the call.",
    r"`is` on numbers": "Compare numbers with == in place of `is`.",
    r"has a finalizer": (
        "Replace __del__ by a close() method or a `with` block, or keep the object out of the loop."
    ),
    r"^a with block": "Put the with block around the loop, or around the call of this function.",
    r"^an import": "Move the import to the top of the module.",
    r"class or type definition": "Move the definition to the top of the module.",
    r"match statement": "Write the cases as `if` and `elif`, with isinstance and len.",
    r"iterator that is kept|^the generator |generator that": (
        "Consume it where it is made, in a `for` loop, or make it a list."
    ),
    r"^iteration on ": "Make it a list before the loop, and loop over that.",
    r"^formatting on numpy": "Convert the NumPy scalar first, with float(x) or int(x).",
}


def advice_for(reason: str, seconds_each: float) -> str | None:
    for pattern, advice in _REWRITES.items():
        if re.search(pattern, reason):
            return advice
    if reason.startswith(("a call of ", "an operation whose code")):
        return _FOR_SLOW_CALLS if seconds_each > _SLOW_CALL else _FOR_QUICK_CALLS
    return None
