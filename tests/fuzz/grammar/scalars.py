"""Numbers and control flow.

p and q are ints, x and y floats, z is complex, s and t may be any scalar, and r is anything. One factor of
each product is a `$factor`, which cannot grow, so that Python ints stay small enough to compute with.
"""

WORDS = {
    "compare": "< <= == != > >=",
    "int_type": "int64 int64 int64 int32 int32 int16 int8 uint8 uint16 uint32 uint64",
    "float_type": "float64 float64 float64 float64 float64 float64 float32 float32 float32 float16",
    "complex_type": "complex128 complex128 complex64",
    "bool_type": "bool_",
    "any_type": "np.$int_type np.$float_type np.$float_type np.$complex_type bool int float",
    "edge_int": "127 128 255 -129 2147483647 -2147483648 4294967296 9007199254740993 3037000500 1073741824 "
    "4611686018427387904 9223372036854775807 9223372036854775800 -9223372036854775808 18446744073709551616",
    "edge_float": "0.0 -0.0 1e308 -1e308 1e-308 5e-324 1e154 1e38 1e19 710.0 math.inf -math.inf math.nan "
    "9007199254740992.0 9223372036854775808.0 2.5 -0.5",
    "small": "0 1 1 2 3 -1 -2 p%3 q%5 p%7-3",
}

CORE = {
    "int_literal": ["${0 1 1 2 2 3 5 7 10 63 100 (-1) (-2) (-7)}"],
    "float_literal": ["${0.5 1.0 2.0 0.1 3.7 1e-3 100.0 (-1.5) (-0.25)}"],
    "length": ["$usual_length"],
    "int_argument": ["$int_literal"],
    "float_argument": ["$float_literal"],
    "argument": [(5, "$int_argument"), (5, "$float_argument"), "${True False (1-2j)}"],
    "factor": [(3, "$int_literal"), "$counter", (2, "(${p q} % ${7 100 4294967311})")],
    "int_leaf": [(5, "${p p q}"), (2, "$int_literal"), (4, "$counter")],
    "float_leaf": [(5, "${x x y}"), (2, "$float_literal")],
    "number_leaf": [(2, "$int_leaf"), (2, "$float_leaf"), "${s t}"],
    "bool_leaf": ["($number_leaf $compare $number_leaf)", "($int_leaf % 2 == 0)"],
    "int": [
        (10, "$int_leaf"),
        (5, "($int ${+ + - & | ^} $int)"),
        (2, "($int * $factor)"),
        (2, "($int ${// %} ${2 3 7 8 1000 -3 -1})"),
        "($int ${// %} $int)",
        "($int ${<< >>} ${1 3 31 62 (q%70)})",
        (0.5, "($factor ** ${0 2 3})"),
        "${- ~ abs}($int)",
        "${min max}($int, $int)",
        "${int round math.floor math.ceil}($float)",
        (0.5, "($int + $bool)"),
    ],
    "float": [
        (10, "$float_leaf"),
        (6, "($float ${+ + - * * /} $number)"),
        "($number ${+ - * /} $float)",
        "($int / $int)",
        "($float ${// %} $number)",
        "(abs($float) ** ${2 0.5 -1 3 1.7 y})",
        "${- abs float}($float)",
        "${min max}($float, $float)",
        "math.${sin cos tanh atan exp fabs}($number)",
    ],
    "number": [
        (5, "$int"),
        (6, "$float"),
        (3, "${s t}"),
        (0.3, "$bool"),
        (2, "($number ${+ -} $number)"),
        "($number ${* / // %} $factor)",
        (0.5, "${min max}($number, $number)"),
    ],
    "bool": [
        (3, "($int $compare $int)"),
        (4, "($number $compare $number)"),
        (2, "($int % ${2 3 5} == ${0 1})"),
        (0.5, "($number ${< <=} $number ${< <=} $number)"),
        "(not $bool)",
        "($bool ${& | ^} $bool)",
        (0.5, "math.${isnan isinf isfinite}($float)"),
    ],
    "anything": [(0.1, "$number")],
    "keeping": [(3, "r = $anything"), "kept.append($anything)"],
    "statement": [
        (3, "${p q} = $int"),
        (3, "${p q} ${+= -= ^=} $int"),
        (0.7, "${p q} *= $factor"),
        (3, "${x y} = $float"),
        (3, "${x y} ${+= += -= *= /=} $number"),
        (3, "${s t} ${= += -=} $number"),
        (0.7, "p, q, s, t = q, $int, t, s"),
        (0.3, "$number"),
    ],
    "loop_header": ["$next in range(${0 1 3 3 8 8 12 p%9 p%9 9,0,-2 -3,9,3 q%4,p%9 p%9,-1,q%2-2})"],
    "compound": [(3, "$for_loop"), "if $bool:\n$block"],
}

CONTROL = {
    "int": ["($int if $bool else $int)"],
    "float": ["($float if $bool else $float)"],
    "number": ["($number ${and or} $number)", "($number if $bool else $number)"],
    "bool": [(3, "($bool ${and or} $bool)"), "(r is None)"],
    "statement": [
        (4, "if $bool:\n    $jump"),
        "if $bool:\n    return $number",
        "if (t := $number) > 1:\n    $statement",
        (0.5, "if $bool:\n    late = $number\nif $bool:\n    t = late"),
        (0.3, "late = $number\nif $bool:\n    del late\nt = late"),
        (0.3, "assert $bool or $bool, $number"),
    ],
    "compound": [
        (4, "if $bool:\n$block\nelse:\n$block"),
        "if $bool:\n$block\nelif $number:\n$block\nelse:\n$block",
        (3, "$while_loop"),
        "$for_loop\nelse:\n    $statement",
        (0.5, "match $int % 4:\n    case 0:\n        $statement\n    case 1 | 3:\n        $statement"),
    ],
}

EDGES = {"int_literal": ["($edge_int)"], "float_literal": ["($edge_float)"]}

NUMPY_SCALARS = {
    "int_argument": ["np.$int_type(${0 1 3 100 127})"],
    "float_argument": ["np.$float_type($float_literal)"],
    "argument": [(0.3, "${np.True_ np.complex128(1-2j) np.complex64(2j) np.array(1.5) np.array(3)}")],
    "int": [(3, "np.$int_type($int % 100)"), "np.$int_type($number)", "np.int64($int).item()"],
    "float": [
        (3, "np.$float_type($number)"),
        (2, "np.$unary_ufunc($float)"),
        "np.$binary_ufunc($float, $number)",
        "np.round($float, ${0 2 -1})",
        "np.clip($number, ${-1 0.0 x}, ${2 2.5 p})",
    ],
}

MATHEMATICS = {
    "int": [
        "math.${gcd lcm}($factor, $factor)",
        "math.${isqrt(abs($int)) factorial($int%23) comb($int%70,$int%40) perm($int%25,$int%9)}",
        "int($int).${bit_length bit_count}()",
        "pow($int, $int % 70 - 1, ${7 -5 1000003 4294967311 9223372036854775783})",
        "divmod($int, ${3 -7 p})[${0 1}]",
        "round($int, ${0 -1 -2 1})",
        "math.${trunc($number) frexp($float)[1]}",
    ],
    "float": [
        (2, "math.${asinh erf erfc expm1 exp2 cbrt cosh sinh tan degrees radians ulp gamma lgamma}($number)"),
        "math.${sqrt log log1p log2 log10}(abs($number))",
        "math.${hypot atan2 fmod remainder pow nextafter log}($number, $number)",
        "math.${modf($float)[0] frexp($float)[0] ldexp($float,$int) copysign($float,$int) acos($float%1)}",
        "math.${fsum prod}(${[$float,$float,$factor] ($factor,$float)})",
        "math.${dist(($number,1),(x,$number)) hypot($number,$number,$number)}",
        "round($float, ${0 1 2 -1 p%5})",
        "divmod($float, $number)[${0 1}]",
        "(float($number) ** $factor).real",
        (2, "${$complex.real $complex.imag abs($complex) cmath.phase($complex)}"),
    ],
    "bool": [
        "math.isclose($number, $number${,rel_tol=0.5 ,abs_tol=1.0 ,})",
        "float($float).is_integer()",
        "isinstance($number, ${int float bool (int,float) np.floating complex})",
        "(type($number) is ${int float})",
        "($complex ${== !=} ${$complex $number})",
        "bool(${$number $complex})",
    ],
    "complex_leaf": ["${z z 1j complex($number_leaf,$number_leaf) np.$complex_type(z)}"],
    "complex": [
        (4, "$complex_leaf"),
        (4, "($complex ${+ - * /} ${$complex $number})"),
        "($number ${+ - * /} $complex)",
        "($complex ** ${2 3 -1 0.5 0})",
        "${-$complex $complex.conjugate() cmath.rect($float,$float) cmath.exp($complex) cmath.sin($complex)}",
    ],
    "statement": [(0.3, "z ${= += *=} $complex")],
}

DRAWS = {
    "float": [
        (2, "${rng legacy twister np.random random}.random()"),
        "${rng legacy np.random}.${normal uniform}($float, $float)",
        "${rng legacy np.random}.${standard_normal() normal() exponential() exponential(abs($float))}",
        "rng.${gamma beta lognormal laplace logistic gumbel}(${0.5 2.0 x}, abs($float))",
        "rng.${pareto weibull power standard_gamma rayleigh chisquare standard_t}(${0.5 2.0 x})",
        "${twister random}.${uniform gauss normalvariate triangular}($float, $float)",
        "${twister random}.expovariate($float)",
        (0.3, "rng.${random normal standard_normal}(size=${3 m})[1]"),
        "${legacy np.random}.${gamma beta lognormal laplace}(${0.5 1 2.0 x}, abs($float))",
        "float(${rng legacy}.${normal uniform gamma}(${a v x [1,2.5]}, ${a v abs(a)+1 $float})[-1])",
        "float(${rng legacy}.choice(${a v 5 [1.5,x]}, ${2 m}${, ,replace=False ,p=[0.5,0.5]})[-1])",
        (0.3, "rng.dirichlet(${abs(a)+1 [1,x]})[0]"),
    ],
    "int": [
        "rng.integers(${5 0,$int $int,200 -3,3,endpoint=True 2**40})",
        "${legacy np.random}.randint(${5 $int,200 2**40})",
        "${rng legacy}.poisson(${0.5 30.0 x})",
        "${legacy.binomial($int%70,x%1) rng.multinomial($int%70,[0.25,x%1,0.25])[1]}",
        "rng.${binomial($int%200,0.3) binomial(10,x%1) geometric(0.2) choice(5) choice([3,4,p])}",
        "${twister random}.${randrange(7) randrange($int,200) randrange(0,50,3) randint(-2,$int%9)}",
        "${twister random}.${getrandbits($int%70) choice((1,2,p)) choice(range(9))}",
    ],
    "statement": [(0.1, "${twister random rng}.shuffle(${items fresh})"), (0.05, "random.seed($int % 3)")],
}
