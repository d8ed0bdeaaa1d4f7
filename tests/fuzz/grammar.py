"""The shapes of random programs, as templates.

`$name` is a hole, filled from RULES[name], from WORDS[name] or by the method of that name in `generate.py`.
`${a b c}` is one of the words listed. A rule is (features it needs, weight, template).

Every function has the ints p and q, the floats x and y, and s and t, which may hold any scalar. One factor of
each product is a `$factor`, which cannot grow, so that Python ints stay small enough to compute with.
Nothing here shows the sign of a NaN or sums an array that NumPy would buffer, since those may differ.
"""

FEATURES = (
    "control", "edges", "scalars", "arrays", "layouts", "ufuncs", "reductions",
    "containers", "attributes", "helpers", "exceptions", "unknown",
)  # fmt: skip

WORDS = {
    "compare": "< <= == != > >=",
    "int_type": "int64 int64 int64 int32 int32 int16 int8 uint8 uint16 uint32 uint64",
    "float_type": "float64 float64 float64 float64 float64 float64 float32 float32 float32 float16",
    "complex_type": "complex128 complex128 complex64",
    "bool_type": "bool_",
    "edge_int": "127 128 255 -129 2147483647 -2147483648 4294967296 9007199254740993 3037000500 "
    "4611686018427387904 9223372036854775807 9223372036854775800 -9223372036854775808 18446744073709551616",
    "edge_float": "0.0 -0.0 1e308 -1e308 1e-308 5e-324 1e154 1e38 1e19 710.0 math.inf -math.inf math.nan",
    "unary_ufunc": "sqrt exp log sin cos tanh arctan log1p expm1 cbrt abs floor ceil rint trunc sign square "
    "negative reciprocal",
    "binary_ufunc": "maximum minimum fmax fmin hypot arctan2 add subtract true_divide fmod logaddexp",
    "error": "ArithmeticError IndexError ValueError (ArithmeticError,LookupError,ValueError,TypeError)",
}

INT_LITERALS = [("", 5, "${0 1 1 2 2 3 5 7 10 63 100 (-1) (-2) (-7)}"), ("edges", 1, "($edge_int)")]
FLOAT_LITERALS = [("", 5, "${0.5 1.0 2.0 0.1 3.7 1e-3 100.0 (-1.5) (-0.25)}"), ("edges", 1, "($edge_float)")]

INT_LEAVES = [
    ("", 5, "${p q}"),
    ("", 3, "$int_literal"),
    ("", 3, "$counter"),
    ("arrays", 2, "$int_element"),
    ("attributes", 1, "box.count"),
]
INTS = [
    ("", 8, "$int_leaf"),
    ("", 5, "($int ${+ + - & | ^} $int)"),
    ("", 2, "($int * $factor)"),
    ("", 2, "($int ${// %} ${2 3 7 8 1000 -3 -1})"),
    ("", 1, "($int ${// %} $int)"),
    ("", 1, "($int ${<< >>} ${1 3 31 62 (q%70)})"),
    ("", 0.5, "($factor ** ${0 2 3})"),
    ("", 1, "${- ~ abs}($int)"),
    ("", 1, "${min max}($int, $int)"),
    ("", 1, "${int round math.floor math.ceil}($float)"),
    ("", 0.5, "($int + $bool)"),
    ("control", 1, "($int if $bool else $int)"),
    ("scalars", 1, "np.$int_type($int % 100)"),
    ("arrays", 0.5, "${len(a) a.size a.shape[0] a.ndim}"),
    ("reductions arrays", 1, "$any_array.${argmax argmin}()"),
    ("reductions arrays", 1, "$any_mask.sum()"),
    ("containers", 1, "len(${items table})"),
    ("containers", 0.5, "divmod($int, ${3 -7 p})[${0 1}]"),
    ("unknown", 0.5, "note($int)"),
]
FLOAT_LEAVES = [
    ("", 5, "${x y}"),
    ("", 3, "$float_literal"),
    ("arrays", 4, "$float_element"),
    ("attributes", 1.5, "${box.level box.double GAIN}"),
]
FLOATS = [
    ("", 8, "$float_leaf"),
    ("", 6, "($float ${+ + - * * /} $number)"),
    ("", 1, "($number ${+ - * /} $float)"),
    ("", 1, "($int / $int)"),
    ("", 1, "($float ${// %} $number)"),
    ("", 1, "(abs($float) ** ${2 0.5 -1 3 1.7 y})"),
    ("", 1, "${- abs float}($float)"),
    ("", 1, "${min max}($float, $float)"),
    ("", 1, "math.${sin cos tanh atan exp fabs}($number)"),
    ("", 0.5, "math.${sqrt log log1p}(abs($number))"),
    ("", 0.5, "math.${hypot atan2 fmod}($number, $number)"),
    ("control", 1, "($float if $bool else $float)"),
    ("scalars", 1.5, "np.$float_type($number)"),
    ("ufuncs", 1, "np.$unary_ufunc($float)"),
    ("ufuncs", 0.5, "np.$binary_ufunc($float, $number)"),
    ("reductions arrays", 1.5, "$vector.${sum sum mean prod}()"),
    ("reductions arrays", 1, "np.sum($any_array * 0.5)"),
    ("reductions arrays", 1, "$any_array.${max min}()"),
    ("attributes", 0.5, "box.shifted($float)"),
    ("unknown", 0.5, "note($float)"),
]
NUMBERS = [
    ("", 5, "$int"),
    ("", 6, "$float"),
    ("", 4, "${s t}"),
    ("", 0.3, "$bool"),
    ("", 2, "($number ${+ -} $number)"),
    ("", 1, "($number ${* / // %} $factor)"),
    ("", 0.5, "${min max}($number, $number)"),
    ("control", 1, "($number ${and or} $number)"),
    ("control", 1, "($number if $bool else $number)"),
    ("containers", 1.5, "items[${0 -1 1 p%len(items) q%4}]"),
    ("containers", 1, "table.get($int % 5, $number)"),
    ("containers", 0.5, "table[${0 1 q%3}]"),
    ("containers", 1, "pair[${0 1 -1 p%2}]"),
    ("containers", 0.5, "${sum min max}(${items pair})"),
    ("containers", 0.5, "${sum min max}(z ${+ - *} $factor for z in items)"),
    ("helpers", 3, "$helper_call"),
]
BOOLS = [
    ("", 3, "($int $compare $int)"),
    ("", 4, "($number $compare $number)"),
    ("", 2, "($int % ${2 3 5} == ${0 1})"),
    ("", 0.5, "($number ${< <=} $number ${< <=} $number)"),
    ("", 1, "(not $bool)"),
    ("", 1, "($bool ${& | ^} $bool)"),
    ("", 0.5, "math.${isnan isinf isfinite}($float)"),
    ("control", 1.5, "($bool ${and or} $bool)"),
    ("reductions arrays", 1, "$any_mask.${any all}()"),
    ("containers", 1, "($int % 5 in ${items table pair})"),
]

ARRAYS = [
    ("", 8, "$view"),
    ("", 8, "($array ${+ + - * * /} $operand)"),
    ("", 3, "($operand ${+ - * /} $array)"),
    ("", 0.5, "($array ${// %} $operand)"),
    ("", 1, "($array ** ${2 2 3 0.5 -1.0 1.7})"),
    ("", 1, "(${- abs}($array))"),
    ("", 1, "$int_array"),
    ("", 0.3, "$mask"),
    ("", 0.5, "$array.${copy() real imag}"),
    ("", 0.5, "$array.astype(np.$float_type)"),
    ("", 0.5, "np.${zeros_like ones_like}($array)"),
    ("", 0.3, "np.${zeros ones}($shape, np.$float_type)"),
    ("ufuncs", 3, "np.$unary_ufunc($array)"),
    ("ufuncs", 2, "np.$binary_ufunc($array, $operand)"),
    ("ufuncs", 2, "np.where($mask, $operand, $operand)"),
    ("ufuncs", 1, "np.clip($array, ${-1 0 -0.5 x None}, ${1 2.5 100 p})"),
    ("reductions", 1, "$axis_reduction"),
    ("reductions", 0.5, "$array.cumsum(axis=${0 -1})"),
    ("unknown", 0.3, "note($array)"),
]
INT_ARRAYS = [
    ("", 6, "$int_view"),
    ("", 4, "($int_array ${+ - * & | ^ // %} $int_array)"),
    ("", 3, "($int_array ${+ - * & | ^ // %} $int)"),
    ("", 1, "($int_array ${<< >>} ${1 3 7 40 (q%70)})"),
    ("", 1, "(${- ~ abs}($int_array))"),
    ("", 0.7, "$array.astype(np.$int_type)"),
]
MASKS = [
    ("", 6, "($array $compare $operand)"),
    ("", 1.5, "($mask ${& | ^} $mask)"),
    ("", 0.5, "(~$mask)"),
    ("ufuncs", 1, "np.${isnan isfinite logical_not}($array)"),
]

STATEMENTS = [
    ("", 3, "${p q} = $int"),
    ("", 2, "${p q} ${+= -= ^=} $int"),
    ("", 0.7, "${p q} *= $factor"),
    ("", 3, "${x y} = $float"),
    ("", 2, "${x y} ${+= += -= *= /=} $number"),
    ("", 2, "${s t} ${= += -=} $number"),
    ("", 0.7, "p, q, s, t = q, $int, t, s"),
    ("", 0.3, "$number"),
    ("", 4, "$for_loop"),
    ("control", 3, "if $bool:\n$block"),
    ("control", 2, "if $bool:\n$block\nelse:\n$block"),
    ("control", 0.5, "if $bool:\n$block\nelif $number:\n$block\nelse:\n$block"),
    ("control", 1, "$while_loop"),
    ("control", 0.5, "$for_loop\nelse:\n$block"),
    ("control", 2, "if $bool:\n    $jump"),
    ("control", 0.3, "if $bool:\n    return $number"),
    ("control", 0.2, "if $bool:\n    late = $number\nif $bool:\n    t = late"),
    ("arrays", 4, "$float_element ${= = += -= *=} $number"),
    ("arrays", 2, "$int_element ${= += ^=} $int"),
    ("arrays", 12, "$array_statement"),
    ("containers", 1, "if len(items) < 12:\n    items.append($number)"),
    ("containers", 0.5, "if len(items) > 2:\n    t = items.pop(${-1 0})"),
    ("containers", 1, "items[${0 -1 p%len(items)}] ${= +=} $number"),
    ("containers", 1, "table[${0 1 q%5}] ${= = +=} $number"),
    ("containers", 1, "pair = ($number, $number)"),
    ("containers", 0.7, "s, t = pair"),
    ("containers", 0.5, "items = [z + $number for z in items]"),
    ("containers", 0.3, "items = [$number, $number, $number]"),
    ("attributes", 1.5, "box.count ${= +=} $int"),
    ("attributes", 1.5, "box.level ${= += *=} $float"),
    ("attributes", 0.7, "GAIN = $float"),
    ("exceptions", 1.5, "try:\n$risky_block\nexcept $error:\n$block"),
    ("exceptions", 0.5, "try:\n$block\nfinally:\n$final_block"),
    ("exceptions", 0.5, "try:\n$risky_block\nexcept $error:\n$block\nelse:\n$block\nfinally:\n$final_block"),
    ("exceptions", 0.3, "with np.errstate(all='${ignore ignore raise warn}'):\n$block"),
    ("unknown", 1.5, "note($number, $number)"),
    ("unknown control", 1, "if $bool:\n    note($number)"),
    ("unknown attributes", 0.7, "disturb(box)"),
]
ARRAY_STATEMENTS = [
    ("", 4, "$target = $array"),
    ("", 1, "$target = $operand"),
    ("", 4, "$target ${+= += -= *= /=} $operand"),
    ("", 1.5, "$int_target ${= += *= ^= &=} $int_array"),
    ("", 4, "$temporary ${= = = += *=} $array"),
    ("", 0.5, "$view[$mask] = $number"),
    ("ufuncs", 1, "np.$binary_ufunc($array, $operand, out=$target)"),
]
RISKY_STATEMENTS = [
    ("", 2, "s = $number ${/ // %} ($int % 3)"),
    ("", 1, "y = math.${sqrt log}($number)"),
    ("", 1, "if $bool:\n    raise ValueError($number)"),
    ("arrays", 2, "t = a[$int]"),
    ("arrays", 1, "a[$int] = $number"),
    ("containers", 1, "t = ${items table pair}[$int % 7]"),
]

RULES = {
    "int_literal": INT_LITERALS,
    "float_literal": FLOAT_LITERALS,
    "int_leaf": INT_LEAVES,
    "float_leaf": FLOAT_LEAVES,
    "int": INTS,
    "float": FLOATS,
    "number": NUMBERS,
    "bool": BOOLS,
    "factor": [("", 3, "$int_literal"), ("", 1, "$counter"), ("", 2, "(${p q} % ${7 100 4294967311})")],
    "array": ARRAYS,
    "int_array": INT_ARRAYS,
    "mask": MASKS,
    "operand": [("", 5, "$array"), ("", 2, "$float_leaf"), ("", 1, "$number"), ("layouts", 2, "$broadcast")],
    "statement": STATEMENTS,
    "array_statement_of_shape": ARRAY_STATEMENTS,
    "risky_statement": RISKY_STATEMENTS,
    "int_argument": [("", 5, "$int_literal"), ("scalars", 2, "np.$int_type(${0 1 3 100 127})")],
    "float_argument": [("", 5, "$float_literal"), ("scalars", 2, "np.$float_type($float_literal)")],
    "argument": [("", 5, "$int_argument"), ("", 5, "$float_argument"), ("", 1, "${True False (1-2j)}")],
}

# What fills a hole once an expression is deep enough.
AT_DEPTH_LIMIT = {
    "int": "$int_leaf",
    "float": "$float_leaf",
    "number": "${p q x y s t}",
    "bool": "($int_leaf $compare $float_leaf)",
    "array": "$view",
    "int_array": "$int_view",
    "mask": "($view $compare $float_leaf)",
}
