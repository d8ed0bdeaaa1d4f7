"""What each opcode of CPython 3.11 to 3.15 means in the instruction set of `instructions`.

A rule maps a raw argument and the code object to a sequence of (op, arg). Opcodes that combine with
their neighbours are joined in `decode`.
"""

from __future__ import annotations

import opcode
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from bytelift.cpython.versions import ITERATOR_SLOTS, NULL_BELOW_CALLABLE, VERSION

Steps = Sequence[tuple[str, Any]]
Rule = Callable[[int, CodeType], Steps]

_NULL = ("null", None)
_POP = ("pop", None)
_CONVERSIONS = ("", "s", "r", "a")
_FUNCTION_PARTS = ("defaults", "kwdefaults", "annotations", "closure", "annotate")


def _interpreter_table(name: str) -> Sequence[Any]:
    return getattr(opcode, name, ())


def _fixed(*steps: str | tuple[str, Any]) -> Rule:
    expansion = [(step, None) if isinstance(step, str) else step for step in steps]
    return lambda arg, code: expansion


def _numbered(op: str) -> Rule:
    return lambda arg, code: ((op, arg),)


def _named(op: str) -> Rule:
    return lambda arg, code: ((op, code.co_names[arg]),)


def _pair(first: str, second: str) -> Rule:
    return lambda arg, code: ((first, arg >> 4), (second, arg & 15))


def _load_global(arg: int, code: CodeType) -> Steps:
    load = ("load_global", code.co_names[arg >> 1])
    if not arg & 1:
        return (load,)
    return (_NULL, load) if NULL_BELOW_CALLABLE else (load, _NULL)


def _load_attr(arg: int, code: CodeType) -> Steps:
    if VERSION < (3, 12):
        return (("load_attr", code.co_names[arg]),)
    return (("load_method" if arg & 1 else "load_attr", code.co_names[arg >> 1]),)


def _load_super_attr(arg: int, code: CodeType) -> Steps:
    return (
        ("load_super_method" if arg & 1 else "load_super_attr", (code.co_names[arg >> 2], bool(arg & 2))),
    )


def _binary(arg: int, code: CodeType) -> Steps:
    symbol = _interpreter_table("_nb_ops")[arg][1]
    return (("get_item", None) if symbol == "[]" else ("binary", symbol),)


def _compare(arg: int, code: CodeType) -> Steps:
    if VERSION < (3, 13):
        return (("compare", opcode.cmp_op[arg >> 4 if VERSION == (3, 12) else arg]),)
    compare = ("compare", opcode.cmp_op[arg >> 5])
    return (compare, ("to_bool", None)) if arg & 16 else (compare,)


def _get_iter(arg: int, code: CodeType) -> Steps:
    if ITERATOR_SLOTS == 1:
        return (("get_iter", None),)
    return (("get_yield_from_iter" if arg else "get_iter", None), _NULL)


def _import_name(arg: int, code: CodeType) -> Steps:
    if VERSION < (3, 15):
        return (("import_name", (code.co_names[arg], False)),)
    return (("import_name", (code.co_names[arg >> 2], bool(arg & 1))),)


def _intrinsic(operands: int) -> Rule:
    def rule(arg: int, code: CodeType) -> Steps:
        name = _interpreter_table(f"_intrinsic_{operands}_descs")[arg].removeprefix("INTRINSIC_").lower()
        ordinary = {"unary_positive": ("unary", "+"), "list_to_tuple": ("list_to_tuple", None)}
        return (ordinary.get(name, ("intrinsic", (name, operands))),)

    return rule


def function_parts(flags: int) -> tuple[str, ...]:
    return tuple(part for bit, part in enumerate(_FUNCTION_PARTS) if flags >> bit & 1)


RULES: dict[str, Rule] = {
    "NOP": _fixed("nop"),
    "RESUME": _fixed("nop"),
    "NOT_TAKEN": _fixed("nop"),
    "COPY_FREE_VARS": _fixed("nop"),
    "LOAD_CONST": lambda arg, code: (("const", code.co_consts[arg]),),
    "LOAD_SMALL_INT": _numbered("const"),
    "LOAD_COMMON_CONSTANT": lambda arg, code: (("const", _interpreter_table("_common_constants")[arg]),),
    "LOAD_ASSERTION_ERROR": _fixed(("const", AssertionError)),
    "PUSH_NULL": _fixed("null"),
    "POP_TOP": _fixed("pop"),
    "POP_ITER": _fixed(*[_POP] * ITERATOR_SLOTS),
    "COPY": _numbered("copy"),
    "SWAP": _numbered("swap"),
    # Variables.
    "LOAD_FAST": _numbered("load_local"),
    "LOAD_FAST_CHECK": _numbered("load_local"),
    "LOAD_FAST_BORROW": _numbered("load_local"),
    "LOAD_FAST_AND_CLEAR": _numbered("take_local"),
    "STORE_FAST": _numbered("store_local"),
    "DELETE_FAST": _numbered("delete_local"),
    "LOAD_FAST_LOAD_FAST": _pair("load_local", "load_local"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": _pair("load_local", "load_local"),
    "STORE_FAST_LOAD_FAST": _pair("store_local", "load_local"),
    "STORE_FAST_STORE_FAST": _pair("store_local", "store_local"),
    "LOAD_CLOSURE": _numbered("load_closure"),
    "MAKE_CELL": _numbered("make_cell"),
    "LOAD_DEREF": _numbered("load_cell"),
    "STORE_DEREF": _numbered("store_cell"),
    "DELETE_DEREF": _numbered("delete_cell"),
    "LOAD_CLASSDEREF": lambda arg, code: (("intrinsic", ("locals", 0)), ("load_mapping_or_cell", arg)),
    "LOAD_FROM_DICT_OR_DEREF": _numbered("load_mapping_or_cell"),
    "LOAD_FROM_DICT_OR_GLOBALS": _named("load_mapping_or_global"),
    "LOAD_GLOBAL": _load_global,
    "STORE_GLOBAL": _named("store_global"),
    "DELETE_GLOBAL": _named("delete_global"),
    "LOAD_NAME": _named("load_name"),
    "STORE_NAME": _named("store_name"),
    "DELETE_NAME": _named("delete_name"),
    # Attributes and items.
    "LOAD_ATTR": _load_attr,
    "STORE_ATTR": _named("store_attr"),
    "DELETE_ATTR": _named("delete_attr"),
    "LOAD_METHOD": _named("load_method"),
    "LOAD_SPECIAL": lambda arg, code: (("load_special", _interpreter_table("_special_method_names")[arg]),),
    "LOAD_SUPER_ATTR": _load_super_attr,
    "BINARY_SUBSCR": _fixed("get_item"),
    "STORE_SUBSCR": _fixed("set_item"),
    "DELETE_SUBSCR": _fixed("delete_item"),
    "BINARY_SLICE": _fixed(("build_slice", 2), "get_item"),
    "STORE_SLICE": _fixed(("build_slice", 2), "set_item"),
    # Operators.
    "BINARY_OP": _binary,
    "UNARY_NEGATIVE": _fixed(("unary", "-")),
    "UNARY_POSITIVE": _fixed(("unary", "+")),
    "UNARY_INVERT": _fixed(("unary", "~")),
    "UNARY_NOT": _fixed(("unary", "not")),
    "TO_BOOL": _fixed("to_bool"),
    "COMPARE_OP": _compare,
    "IS_OP": lambda arg, code: (("is", bool(arg)),),
    "CONTAINS_OP": lambda arg, code: (("contains", bool(arg)),),
    # Containers and strings.
    "BUILD_SLICE": _numbered("build_slice"),
    "BUILD_TUPLE": _numbered("build_tuple"),
    "BUILD_LIST": _numbered("build_list"),
    "BUILD_SET": _numbered("build_set"),
    "BUILD_MAP": _numbered("build_map"),
    "BUILD_CONST_KEY_MAP": _numbered("build_keyed_map"),
    "BUILD_STRING": _numbered("build_string"),
    "LIST_APPEND": _numbered("list_append"),
    "LIST_EXTEND": _numbered("list_extend"),
    "SET_ADD": _numbered("set_add"),
    "SET_UPDATE": _numbered("set_update"),
    "MAP_ADD": _numbered("map_add"),
    "DICT_UPDATE": _numbered("dict_update"),
    "DICT_MERGE": _numbered("dict_merge"),
    "LIST_TO_TUPLE": _fixed("list_to_tuple"),
    "UNPACK_SEQUENCE": _numbered("unpack"),
    "UNPACK_EX": lambda arg, code: (("unpack_star", (arg & 255, arg >> 8)),),
    "FORMAT_VALUE": lambda arg, code: (("format", (_CONVERSIONS[arg & 3], bool(arg & 4))),),
    "FORMAT_SIMPLE": _fixed(("format", ("", False))),
    "FORMAT_WITH_SPEC": _fixed(("format", ("", True))),
    "CONVERT_VALUE": lambda arg, code: (("convert", _CONVERSIONS[arg]),),
    "BUILD_INTERPOLATION": lambda arg, code: (("interpolate", (_CONVERSIONS[arg >> 2], bool(arg & 1))),),
    "BUILD_TEMPLATE": _fixed(("intrinsic", ("template", 2))),
    # Calls, definitions and imports.
    "CALL": lambda arg, code: (("call", (arg, ())),),
    "CALL_FUNCTION_EX": lambda arg, code: (("call_star", 4 if VERSION >= (3, 14) else 3 + (arg & 1)),),
    "MAKE_FUNCTION": lambda arg, code: (("make_function", function_parts(arg)),),
    "CALL_INTRINSIC_1": _intrinsic(1),
    "CALL_INTRINSIC_2": _intrinsic(2),
    "LOAD_BUILD_CLASS": _fixed(("intrinsic", ("class_builder", 0))),
    "LOAD_LOCALS": _fixed(("intrinsic", ("locals", 0))),
    "SETUP_ANNOTATIONS": _fixed(("intrinsic", ("setup_annotations", 0)), "pop"),
    "PRINT_EXPR": _fixed(("intrinsic", ("print", 1)), "pop"),
    "IMPORT_STAR": _fixed(("intrinsic", ("import_star", 1)), "pop"),
    "IMPORT_NAME": _import_name,
    "IMPORT_FROM": _named("import_from"),
    # Control.
    "JUMP_FORWARD": _fixed("jump"),
    "JUMP_BACKWARD": _fixed("jump"),
    "JUMP_BACKWARD_NO_INTERRUPT": _fixed("jump"),
    **{
        f"POP_JUMP{direction}_IF_{condition.upper()}": _fixed(("branch", condition))
        for direction in ("", "_FORWARD", "_BACKWARD")
        for condition in ("true", "false", "none", "not_none")
    },
    "JUMP_IF_TRUE_OR_POP": _fixed(("copy", 1), ("branch", "true"), "pop"),
    "JUMP_IF_FALSE_OR_POP": _fixed(("copy", 1), ("branch", "false"), "pop"),
    "GET_ITER": _get_iter,
    "FOR_ITER": _fixed(("for_iter", ITERATOR_SLOTS)),
    "RETURN_VALUE": _fixed("return"),
    "RETURN_CONST": lambda arg, code: (("const", code.co_consts[arg]), ("return", None)),
    "RAISE_VARARGS": _numbered("raise"),
    "RERAISE": _fixed("reraise"),
    # Handlers and `with`.
    "PUSH_EXC_INFO": _fixed("push_exc_info"),
    "POP_EXCEPT": _fixed("pop_except"),
    "CHECK_EXC_MATCH": _fixed("check_exc_match"),
    "CHECK_EG_MATCH": _fixed("check_group_match"),
    "PREP_RERAISE_STAR": _fixed(("intrinsic", ("prep_reraise_star", 2))),
    "BEFORE_WITH": _fixed(("enter_with", False)),
    "BEFORE_ASYNC_WITH": _fixed(("enter_with", True)),
    "WITH_EXCEPT_START": _fixed(("exit_with_exception", 5 if VERSION >= (3, 14) else 4)),
    # Generators and coroutines.
    "RETURN_GENERATOR": _fixed("start_generator"),
    "YIELD_VALUE": _fixed("yield"),
    "ASYNC_GEN_WRAP": _fixed(("intrinsic", ("async_gen_wrap", 1))),
    "GET_YIELD_FROM_ITER": _fixed("get_yield_from_iter"),
    "GET_AWAITABLE": _fixed("get_awaitable"),
    "GET_AITER": _fixed("get_aiter"),
    "GET_ANEXT": _fixed("get_anext"),
    "SEND": _fixed(("send", 1 if VERSION < (3, 12) else 0)),
    "END_SEND": _fixed(("end_send", ITERATOR_SLOTS)),
    "CLEANUP_THROW": _fixed("cleanup_throw"),
    "END_ASYNC_FOR": _fixed("end_async_for"),
    # Patterns.
    "GET_LEN": _fixed("get_len"),
    "MATCH_MAPPING": _fixed("match_mapping"),
    "MATCH_SEQUENCE": _fixed("match_sequence"),
    "MATCH_KEYS": _fixed("match_keys"),
    "MATCH_CLASS": _numbered("match_class"),
}
