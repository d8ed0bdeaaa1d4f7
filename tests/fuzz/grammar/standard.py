"""The standard library's iterators and caches, and the `match` statement."""

STANDARD = {
    "iterable": [
        "itertools.${chain($iterable,$iterable) islice($iterable,$small) accumulate($iterable)}",
        "itertools.${accumulate($iterable,max) accumulate($iterable,mixed) repeat($number,$small)}",
        "itertools.islice(itertools.count($number_leaf, ${1 0.5 p}), 4)",
        "map(${sum max len}, $tuples)",
        (0.5, "$stream"),
    ],
    "tuples": [
        "itertools.${pairwise($iterable) product($iterable,pair) product(pair,repeat=2)}",
        "itertools.${combinations permutations combinations_with_replacement}($sequence[:3], ${1 2 2})",
        "${zip(*grid) zip(*[pair,items]) zip($iterable,itertools.count())}",
    ],
    "subject": ["${$number $sequence pair box table text None Point($number,1) (box,$number) [pair,1]}"],
    "pattern": [
        "${0 1.0 None True 'a' int() float(t) str()}",
        "${[t] [s,t] (0|1,t) [t,*r] [*_,t] [[s,_],t] (Box(),t)}",
        "${Box(s,t) Box(count=1) Gauge(level=t) Point(t,north=1) tuple(r)}",
        (0.3, "{0: t}"),
        (0.3, "{1: t, **r}"),
    ],
    "case": ["case $pattern:\n    $statement", (0.4, "case $pattern if $bool:\n    $statement")],
    "number": [
        (3, "${memo recent}(${$int%7 $number $int%3,$number})"),
        "${sum min max}($iterable)",
        (0.5, "next(serial)"),
        "functools.reduce(${operator.add mixed}, $iterable, $number)",
        "bisect.${bisect bisect_left}(heap, $number${, ,1 ,0,2 ,key=abs})",
        "${hash($int) hash(($int,2)) callable($subject) sum(recent.cache_info())}",
        "memo.cache_info().${hits misses}",
    ],
    "anything": [
        (2, "list(${$iterable $tuples})"),
        "sorted($tuples, key=${sum operator.itemgetter(-1) len}${, ,reverse=True})",
        "${max min}($tuples, key=sum, default=None)",
        "${Counter dict.fromkeys set}(int(each) for each in $iterable)",
        "(seen.${symmetric_difference isdisjoint issubset issuperset}($members), seen)",
    ],
    "statement": [
        (3, "$keeping"),
        (3, "match $subject:\n    $case\n    $case"),
        (2, "for r in $tuples:\n    t += r[0]\n    $statement"),
        "for each in $iterable:\n    t += each\n    $statement",
        "${bisect.insort(heap,$number) heapq.heapify(items) memo.cache_clear()}",
        "seen.${difference_update intersection_update symmetric_difference_update}($members)",
    ],
}
