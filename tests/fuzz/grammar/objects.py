"""Classes, calls, generators and exceptions. The classes and functions named here are those of `props.py`."""

WORDS = {
    "box_class": "Box Box SlottedBox Tank Clamped",
    "box_name": "box box box other boxes[$small]",
    "error": "ArithmeticError IndexError ValueError Exception (ArithmeticError,LookupError,ValueError)",
}

CLASSES = {
    "int_leaf": [(0.3, "$box_name.count")],
    "float_leaf": [(0.5, "$box_name.${level level double UNIT}"), (0.1, "vector.${dx dy}")],
    "instance": [
        (3, "$box_name"),
        (2, "$box_class(${$int,$float level=$float,count=$int})"),
        "${box Box Tank}.of($float)",
        "(box if $bool else other)",
    ],
    "arrow_leaf": ["${vector Vector($number_leaf,$number_leaf)}"],
    "arrow": [
        (2, "$arrow_leaf"),
        (2, "($arrow ${+ -} $arrow)"),
        "${($arrow*$factor) ($factor*$arrow) (-$arrow)}",
    ],
    "float": [
        (3, "$instance.${shifted($float) shifted(by=$number) level double filled($float) mean($float,1)}"),
        "getattr($instance, '${level double missing}', $float)",
        (2, "${abs($arrow) $arrow[$small] $arrow($number) ($arrow@$arrow) sum($arrow)}"),
        "Point($float, $number)${.east .north [0] [-1] .norm()}",
        "${chain.value chain.rest.value chain.total() Lazy(box).level}",
    ],
    "bool": [
        "($instance ${is == !=} $instance)",
        "isinstance($instance, ${Box Gauge (Tank,SlottedBox)})",
        "hasattr($instance, '${level extra}')",
        "${bool($arrow) ($arrow==$arrow) ($arrow<$arrow) ($arrow>$arrow)}",
    ],
    "anything": ["$instance", "$arrow", "Point($number, north=$number)", "Link($number, chain)"],
    "statement": [
        (2, "$keeping"),
        (2, "$box_name.count ${= +=} $int"),
        (3, "$box_name.level ${= += *=} $float"),
        "$box_name.${double=$float filled($float) extra=$number}",
        "setattr($instance, 'level', $number)",
        "${box other boxes[$small]} = $instance",
        "box, other = other, box",
        (2, "vector ${= += -=} $arrow"),
        "${vector[$small]=$number s,t=$arrow s,t=Point($number,$number)}",
        "${chain.rest.value=$number chain.rest=Link($number,None) chain.value+=$number}",
        "link = chain\nwhile link is not None:\n    t += link.value\n    link = link.rest",
        (0.6, "Tank.UNIT ${= +=} $number"),
        (0.5, "vector = sum((Vector(each, note(each) if each == p else 1) for each in range(4)), $arrow)"),
        (0.3, "if hasattr(box, 'extra'):\n    del box.extra"),
    ],
    "loop_header": ["$next, other in enumerate(boxes)", (0.3, "$next in Countdown(p % 5)")],
}

FUNCTIONS = {
    "number": [
        (6, "$helper_call"),
        (2, "callback($number)"),
        "mixed(${$number $number,$number $number,scale=$factor *pair $number,**dict(second=x)})",
        "spread(${$number,$number *pair,$number $number,extra=$number *items})",
        "${partial(mixed,$number)($number) partial(mixed,scale=$factor)($number) scaler($factor)($number)}",
        "(lambda each, by=$number: each + by - ${x p 1})($number)",
        "${fibonacci($int%8) power($float,$int%9) is_even($int%7) descend($int%6,$number)}",
        "functools.reduce(${operator.add mixed max}, ${items pair}, $number)",
        "(${halved abs} if $bool else callback)($number)",
    ],
    "float": [(0.3, "$helper_call")],
    "int": [(0.1, "${fibonacci($int%8) depth_of([1,[2,[p]],[]])}")],
    "statement": [
        (4, "${s t} ${= +=} $helper_call"),
        (2, "def inner(each):\n    nonlocal t\n    t ${= +=} $number + each\n    return $number\n$use_inner"),
        (2, "def inner(each, by=$number):\n    return each * $factor + by - $number\n$use_inner"),
        "tick = ticker($number)\ntick($number)\ns = tick(1)",
        "callback = ${halved scaler($factor) math.cos}",
        "r = [each() for each in [lambda: $number for _ in range(2)]]",
    ],
    "use_inner": [
        "s = inner($number)",
        "s = inner(1)\n$statement\ns += inner(x)",
        "s = twice(inner, $number)",
    ],
}

GENERATORS = {
    "stream_leaf": [(3, "$generator_call"), "${countdown($int_leaf%5) logged(kept,p%4) guarded(kept,q%4)}"],
    "stream": [
        (6, "$stream_leaf"),
        (2, "($of_each for each in $stream)"),
        "(each for each in ${items range(p%6)} if each $compare $number)",
        "${relayed($stream) running($stream) map(halved,$stream) itertools.islice($stream,2)}",
    ],
    "number": [(2, "sum($stream)"), "${min max}($stream, default=0)", "next($stream, $number)"],
    "bool": ["${any all}(each > $number for each in $stream)", (0.3, "($number in $stream)")],
    "anything": ["${list tuple sorted}($stream)", "list(zip($stream, $stream))", "[*$stream]"],
    "statement": [
        (2, "$keeping"),
        (3, "for each in $stream:\n    t += each\n    $statement"),
        "for each in $stream:\n    if each > $number:\n        break\n    s = each",
        "source = $stream\ns = next(source, 0)\n$statement\nt = ${sum(source) next(source,1)}",
        "s, t, *r = $stream",
        "${yield(x) yield($number) r=yield(t)}",
    ],
    "loop_header": [(2, "$next, t in enumerate($stream)")],
}

EXCEPTIONS = {
    "compound": [
        (6, "try:\n$risky_block\nexcept $error:\n$block"),
        (2, "try:\n$risky_block\nexcept $error as error:\n    r = repr(error)"),
        (2, "try:\n$block\nfinally:\n$final_block"),
        "try:\n$risky_block\nexcept $error:\n    $statement\nelse:\n    $statement\nfinally:\n$final_block",
        "with np.errstate(all='${ignore ignore raise warn}'):\n$block",
        (2, "with Scope(kept, ${True True False}) as q:\n$risky_block"),
        "with ${contextlib.suppress(Exception) scope(kept)}:\n$risky_block",
    ],
    "statement": [(0.5, "try:\n    $risky\nexcept Exception:\n    $statement")],
    "risky": [
        (2, "s = $number ${/ // %} ($int % 3)"),
        "y = math.${sqrt log}($number)",
        "if $bool:\n    raise ValueError($number)",
        "s = checked($number)",
        "t = ${a items table pair}[$int % 7]",
        "${a items}[$int] = $number",
        (3, "$statement"),
    ],
}

UNKNOWN = {
    "int": ["note($int)"],
    "float": ["${note same}($float)"],
    "array": ["note($array)"],
    "statement": [
        (3, "note($number, $number)"),
        (3, "if $bool:\n    note($number)"),
        (2, "peek('${p q x y s t}')"),
        (2, "disturb(${box items a table})"),
        "rebind('${p x s}', $argument)",
    ],
}
