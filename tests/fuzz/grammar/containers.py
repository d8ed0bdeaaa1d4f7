"""Lists, tuples, dicts, sets, queues and strings. Whatever lengthens one is behind a test of its length."""

WORDS = {
    "list_name": "items items items twin fresh fresh grid[$small]",
    "dict_name": "table table record",
    "position": "0 0 -1 1 2 -2 $int%3 $int%3-3",
    "text_literal": "'' 'a' 'abc' 'Hello,World' 'a,b,,c' '12' '-7' '1.5' 'né' 'π≈3' '𝛑x' '\\x20ab\\n'",
}

_KEEPING = (2, "$keeping")

LISTS = {
    "list_argument": [
        (2, "[$int_literal, $int_literal, $int_literal, $int_literal]"),
        (2, "[$float_literal, $float_literal, $float_literal]"),
        "[$argument, $argument, $argument, $argument]",
    ],
    "sequence_leaf": [(5, "$list_name"), "pair"],
    "sequence": [
        (8, "$sequence_leaf"),
        (2, "$sequence[$cut]"),
        (2, "${[$number,$number] ($number,$number,$number) [$number]*($small) [*$sequence,$number]}"),
        "(${list tuple}($iterable) * ${0 1 2})",
        "(list($sequence) + ${$list_name [$number]})",
        "sorted($iterable${, ,reverse=True ,key=abs ,key=halved ,key=operator.neg})",
        "$list_name.copy()",
        (2, "[$of_each for each in $iterable]"),
        "[$of_each for each in $iterable if each $compare $number]",
        "[each * other_one for each in $sequence[:3] for other_one in ${pair range(2)}]",
    ],
    "of_each": ["(each ${+ - * / %} $factor)", "(each if each > $number_leaf else $number)", "$float"],
    "iterable_leaf": ["$sequence_leaf"],
    "iterable": [
        (6, "$sequence"),
        "range($small, ${4 p%6})",
        "reversed($sequence)",
        "map(${abs float halved}, $iterable)",
        "filter(${None halved}, $iterable)",
        "($of_each for each in $iterable)",
        (0.5, "itertools.${chain($iterable,$iterable) islice($iterable,2) accumulate($iterable)}"),
    ],
    "int": [(0.4, "len($sequence)"), (0.2, "$sequence.${count index}(${$number_leaf items[1]})")],
    "number_leaf": [(0.5, "$list_name[$position]")],
    "number": [
        (4, "$sequence[$position]"),
        (2, "${sum min max}($iterable)"),
        "${sum($iterable,$number) max($iterable,default=$number) min($iterable,key=abs)}",
        "next(iter($iterable), $number)",
    ],
    "bool": [
        "($number in $iterable)",
        "(list($sequence) $compare ${$list_name [$number,$number]})",
        "(pair $compare ($number, $number))",
        "${any all bool}($sequence)",
        "($list_name is ${items twin})",
    ],
    "anything": [
        (4, "$sequence"),
        "list(${enumerate($iterable,$small) zip($iterable,$iterable) zip(items,twin,strict=True)})",
        "[[$number] * 2 for _ in range(2)]",
        "[row[$cut] for row in grid]",
    ],
    "statement": [
        _KEEPING,
        (3, "$list_name[$position] ${= = += *=} $factor"),
        (3, "$list_name[$position] = $number"),
        "$list_name[$position], $list_name[$position] = $list_name[$position], $number",
        (4, "if len(items) + len(twin) + len(fresh) < 30:\n    $lengthening"),
        "if len(items) > 3:\n    ${t=items.pop() t=items.pop($position) items.remove(items[1])}",
        "if len(fresh) > 2:\n    del fresh[${$position $small:2 ::3}]",
        "$list_name.${reverse() sort() sort(reverse=True) sort(key=abs)}",
        "$list_name[${:2 1:3 -2: 1::-1}] = ${pair [$number,$number] $list_name[:2]}",
        "${items fresh} = [*$iterable, 1, 2, 3][:6]",
        "pair = ($number, $number)",
        "${s,t=pair s,t=$sequence[:2] t,*r=$sequence *r,t=$iterable (s,t),r=pair,$sequence}",
        "grid[$small] = ${items fresh [$number,1,2]}",
    ],
    "lengthening": [
        (3, "${items twin fresh}.append($number)"),
        "${items fresh}.${insert($small,$number) extend($sequence[:3]) extend(range(2))}",
        "${items fresh} ${+=$sequence[:3] *=2}",
    ],
    "loop_header": [
        (3, "$next, t in enumerate($iterable)"),
        "$next, (s, t) in enumerate(zip($iterable, $iterable))",
        "$next in range(len($list_name))",
    ],
}

TABLES = {
    "dict_argument": ["[(0, $argument), (1, $argument), (${2 'a' (0,1) 1.5}, $argument)]"],
    "key": [
        (6, "$int % ${2 2 5 40}"),
        "${0 1 True 1.0 -1 -2 None 'a' 2**61-1 np.int64(1) $int%4/2}",
        "${($int%2,$int%2) ('a',$int%2) str($int%3) text[:1]}",
    ],
    "members": [
        (3, "seen"),
        "set(${range(p%5) [$int,$int,3] $dict_name})",
        "{$int % 9, $int % 20}",
        "(seen ${| & - ^} {$int % 9, 1})",
        "seen.${copy() union([p]) intersection(range(3)) difference((1,q))}",
        "{each * 8 % 30 for each in range(p % 7)}",
    ],
    "int": [(0.4, "len(${$dict_name $members})")],
    "number": [
        (3, "$dict_name.get($key, $number)"),
        (2, "${table[0] table[1] table[$key]}"),
        "$dict_name.${setdefault pop}($key, $number)",
        "${sum max min}(${table.values() [0,*seen]})",
    ],
    "bool": ["($key in ${$dict_name $members table.keys()})", (0.3, "${(seen<=$members) (table==record)}")],
    "anything": [
        "list($dict_name${.items() .keys() .values() .copy()})",
        "{$key: $number, $key: $number}",
        "{each: $number for each in ${table seen range(3)}}",
        "${table.copy() dict(table) (record|table) dict(zip(range(3),pair)) dict.fromkeys(seen,$number)}",
        "${max min}(table, key=table.get)",
        "$dict_name.get($key)",
        (2, "${$members frozenset($members)}"),
    ],
    "statement": [
        _KEEPING,
        (4, "$dict_name[$key] = $number"),
        (2, "table[${0 1 $key}] ${+= -=} $number"),
        "key = $key\n$dict_name[key] = $dict_name.get(key, 0) + $number",
        "if (key := $key) in table:\n    del table[key]",
        (3, "seen.${add add discard}($int % ${5 40 1000})"),
        "${table.update(record) record.update(table) seen.update((p%50,q%50)) record.clear()}",
        (0.5, "if seen:\n    ${q=seen.pop() seen.remove(min(seen)) seen-=set([1,2]) seen|=set([p%9])}"),
    ],
    "loop_header": [
        "$next, (r, t) in enumerate(${table.items() list(table.items())[:9] record.items()})",
        "$next, r in enumerate(${table seen table.values() list(seen)[:9]})",
    ],
}

QUEUES = {
    "int": [(0.3, "len(${queue heap octets})"), (0.3, "bisect.${bisect bisect_left}(heap, $number)")],
    "number": ["${queue[0] queue[-1] queue[$position] heap[0]}", "${packed octets}[$position]"],
    "bool": [(0.3, "${bool(queue) bool(heap)}")],
    "anything": ["list(${queue packed octets})", "deque(${pair range(p%5)}${, ,2})", "packed[$cut]"],
    "statement": [
        "$keeping",
        (3, "queue.${append appendleft}($number)"),
        (2, "if len(queue) > 1:\n    t = queue.${pop popleft}()"),
        "${queue.rotate($small) queue.extend(pair) queue[$position]=$number}",
        (3, "heapq.heappush(heap, $number)"),
        (2, "if len(heap) > 1:\n    t = heapq.${heappop(heap) heappop(heap) heapreplace(heap,$number)}"),
        "heapq.heappush(kept, ($int % 3, $float))\nif $bool:\n    r = heapq.heappop(kept)",
        (2, "packed[$position] ${= +=} ${$int $number}"),
        "octets[$position] ${= ^=} $int % ${256 300}",
        "${packed octets}.append($int % 100)",
    ],
    "loop_header": ["$next, t in enumerate(${list(queue)[:9] packed[:9] octets[:9]})"],
}

STRINGS = {
    "string_leaf": ["${text text $text_literal}"],
    "string": [
        (6, "$string_leaf"),
        (2, "$string[${$cut $cut $position}]"),
        (2, "($string ${+$string *($small)})"),
        "$string.${upper lower strip title swapcase lstrip capitalize}()",
        "$string.${replace($string_leaf,'-') zfill($small) center(7) rstrip('c') removeprefix($string)}",
        "$string_leaf.join(${text $string.split(',') [$string,$string] map(str,pair) reversed(text)})",
        "${str repr}(${$number $string})",
        "${chr($int%300) hex($int) bin($int) format($number,'5.2f')}",
        "('%${s d r .3f 5s} %s' % ($number, $string))",
        'f"{${p x s t}${:>6 !r :.2f :+}}|{text}"',
    ],
    "int": [
        (2, "len($string)"),
        "ord(${$string[0] text[$position]})",
        "$string.${find count rfind index}($string)",
        (0.3, "int(${str($int) $string})"),
    ],
    "bool": [
        (2, "($string ${$compare in} $string)"),
        "$string.${isdigit() isalpha() isspace() isupper() startswith($string) endswith(('c','d'))}",
    ],
    "anything": [(3, "$string"), "$string.${split() split(',') partition(',') encode()}", "sorted($string)"],
    "statement": [_KEEPING, (2, "text = $string[:12]"), "if len(text) < 20:\n    text += $string"],
    "loop_header": ["$next, r in enumerate(${text $string[:9] text.split(',')})"],
}
