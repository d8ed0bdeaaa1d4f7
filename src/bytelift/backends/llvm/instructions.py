"""LLVM's spelling of types, constants and the pure operations."""

import struct
from functools import cache

from bytelift.ir.types import F32, F64, VOID, Type


@cache
def spell(type_: Type) -> str:
    if type_.lanes > 1:
        return f"<{type_.lanes} x {spell(type_.element)}>"
    return {F32: "float", F64: "double", VOID: "void"}.get(type_) or f"i{type_.bits}"


@cache
def suffix(type_: Type) -> str:
    """The type as it appears in the name of an intrinsic."""
    return f"{f'v{type_.lanes}' if type_.lanes > 1 else ''}{'f' if type_.is_float else 'i'}{type_.bits}"


def literal(number: float, type_: Type) -> str:
    text = f"0x{struct.pack('>d', number).hex()}" if type_.is_float else str(number)
    return f"splat ({spell(type_.element)} {text})" if type_.lanes > 1 else text


# In templates, {0}, {1}, {2} are the operands, {t} and {s} the type and suffix of the last one, {r} and {q}
# those of the result, and {u} the type of the first. LLVM declares an intrinsic when it meets a call of it.


@cache
def with_types(template: str, first: Type, last: Type, result: Type) -> str:
    """A template in which only the operands are still open."""
    types = {"t": spell(last), "s": suffix(last), "r": spell(result), "q": suffix(result), "u": spell(first)}
    return template.format("{0}", "{1}", "{2}", **types)


def _binary(name: str) -> str:
    return name + " {t} {0}, {1}"


def _intrinsic(name: str, count: int) -> str:
    return f"call {{r}} @llvm.{name}.{{s}}({', '.join(f'{{t}} {{{index}}}' for index in range(count))})"


TEMPLATES = {
    **{
        name: _binary(name)
        for name in [
            "add",
            "sub",
            "mul",
            "sdiv",
            "srem",
            "udiv",
            "urem",
            "and",
            "or",
            "xor",
            "shl",
            "ashr",
            "lshr",
        ]
    },
    **{name: _binary(name) for name in ("fadd", "fsub", "fmul", "fdiv")},
    **{name: _binary(f"icmp {name}") for name in ("eq", "ne", "ult", "ule")},
    **{name: _binary(f"icmp s{name}") for name in ("lt", "le")},
    **{f"f{name}": _binary(f"fcmp o{name}") for name in ("eq", "lt", "le")},
    "fne": _binary("fcmp une"),
    "fneg": "fneg {t} {0}",
    **{name: _intrinsic(name, 1) for name in ("fabs", "sqrt", "floor", "ceil", "rint")},
    "ftrunc": _intrinsic("trunc", 1),
    "fma": _intrinsic("fmuladd", 3),
    "popcount": _intrinsic("ctpop", 1),
    **{name: _intrinsic(name, 2) for name in ("smin", "smax", "copysign")},
    "select": "select {u} {0}, {t} {1}, {t} {2}",
    **{
        name: name + " {t} {0} to {r}"
        for name in ["sext", "zext", "trunc", "sitofp", "uitofp", "fptosi", "fpext", "fptrunc"]
    },
    "bitcast": "bitcast {t} {0} to {r}",
    "extract": "extractelement {u} {0}, {t} {1}",
    "all_lanes": _intrinsic("vector.reduce.and", 1),
}

_ROUNDING, _FLAGS = 'metadata !"round.tonearest", ', 'metadata !"fpexcept.strict"'


def _constrained(name: str, types: str, count: int, extra: str = "") -> str:
    operands = "".join(f"{{t}} {{{index}}}, " for index in range(count))
    return f"call {{r}} @llvm.experimental.constrained.{name}.{types}({operands}{extra}{_FLAGS})"


#: Operations that LLVM may neither drop nor move, and comparisons that stay quiet on a NaN.
FLAG_RAISING_TEMPLATES = TEMPLATES | {
    **{name: _constrained(name, "{s}", 2, _ROUNDING) for name in ("fadd", "fsub", "fmul", "fdiv")},
    "sqrt": _constrained("sqrt", "{s}", 1, _ROUNDING),
    "fma": _constrained("fmuladd", "{s}", 3, _ROUNDING),
    **{f"f{name}": _constrained("fcmp", "{s}", 2, f'metadata !"o{name}", ') for name in ("eq", "lt", "le")},
    "fne": _constrained("fcmp", "{s}", 2, 'metadata !"une", '),
    "fptrunc": _constrained("fptrunc", "{q}.{s}", 1, _ROUNDING),
    "fptosi": _constrained("fptosi", "{q}.{s}", 1),
}

#: Lines that put the status register into {0}.s, and how far its three middle flags lie above NumPy's.
STATUS_REGISTER = {
    "x86_64": (
        "call void @llvm.x86.sse.stmxcsr(ptr %status)\n"
        "{0}.w = load i32, ptr %status\n{0}.s = zext i32 {0}.w to i64",
        2,
    ),
    "aarch64": ("{0}.s = call i64 @llvm.aarch64.get.fpsr()", 1),
}
PAUSE = {"x86_64": "call void @llvm.x86.sse2.pause()", "aarch64": "call void @llvm.aarch64.hint(i32 1)"}
