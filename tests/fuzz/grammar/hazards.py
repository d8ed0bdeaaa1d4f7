"""Code that goes against what a compiler would like to assume: shared objects, and things that change."""

SHARING = {
    "made": [
        "${[p,x] [0]*3 list(pair) items[:] fresh items [[1],[2]][0]}",
        (0.2, "[each * 2 for each in pair]"),
    ],
    "statement": [
        (2, "one = two = $made\n$statement\none[$small] = $number\nt = two[$small]\nr = one is two"),
        (2, "one = $made\ntwo = one if $bool else $made\ntwo[3:4] = [$number]\nr = one, two"),
        "one = $made\nr = [one, one]\nr[0][0] = $number\nt = r[1][0]",
        "one = ($made, $number)\nkept.append(one)\none[0][0] += $number\nkept.append(one[0])",
        "one = $made\nr = {0: one}\n$statement\none ${+=[1] *=2 =one+[1]}",
        "one = [[0] * 2] * 2\none[0][1] = $number\nt = one[1][1]",
        "box.extra = one = $made\none[0] = $number\nt = other.extra[0] if box is other else box.extra[0]",
        "t = items[0]\ntwin[0] = $number\ns = items[0] + t",
        "t = box.level\nother.level = $float\ns = box.level + t",
        "for each in items:\n    t += each\n    if len(twin) < 7:\n        twin.append($number)",
        "for r in ${fresh reversed(fresh) enumerate(fresh)}:\n    if $bool:\n        del fresh[-1]",
        "for j, each in enumerate(items):\n    twin[j - ${0 1 2}] = each + $number",
        "one = iter(${items range(7) pair table})\nfor each in one:\n    r = each, next(one, None)",
        "one = iter(${items range(p%9) text})\nr = list(zip(one, ${one range(2)})), next(one, None)",
        "one = ${enumerate reversed iter}(items)\nfor r in one:\n    if $bool:\n        break\nr = list(one)",
        "for each in list(table)[:4]:\n    table[each] = table.pop(each) + $number",
        "def inner(each, memo=[]):\n    memo.append(each)\n    return len(memo)\nq = inner(x) + inner(p)",
    ],
}

HELD_ARRAYS = {
    "held": ["$any_array", "${v w a a[1:] c.T c[0] v[::-1]}"],
    "statement": [
        (2, "one = $held\nkept.append(${one one[1:] one[None]})\none ${+= *=} $number"),
        (2, "one = two = $held\none ${+= *= =one+} $number\nr = one, two"),
        (2, "one = $held\ntwo = one[$cut]\ntwo[...] ${= +=} $number\nr = one * 2, two"),
        "one = $held\ntwo = one + $number\none[$small] = $number\nr = two * one",
        "one = $held\ntwo = one if $bool else one * 2\ntwo -= $number\nr = one",
        "r = [$held, $held]\nr[0] += $number\nr[1] = r[1] * $number",
        "box.extra = $held\nbox.extra *= $number\nbox.extra[$small] = $number",
        "record[0] = $held\nr = record[0] + $number",
        (2, "kept.append(${v v[:1] v[0]})\nv = v * $float_leaf + ${a b 1}"),
        "v, r = v + $number, v",
        "for row in ${c c.T w w*2}:\n    row ${+= *=} ${$number row[0] c[0,0]}\n    r = row",
        "t = ${a[0] a.sum() v[-1] c.max()}\n${a v c[:,0]}[:] = ${b 1 t} / (u % 3)",
        "r = ${a.copy() a*2 np.cumsum(a) a[u%n]}\nnp.${log sqrt reciprocal}(${b b*0.0}, out=${a v})",
        "t += $held\nr = t\nt = 0",
        "r = ${halved mixed same scaler(2) Tank(1,x).shifted}($held)",
        "r = sum(${[a,b,v] c c.T})",
        "s, t = ${a[:2] c[0,:2]*2 c.shape divmod(a,2)[0][:2] np.modf(a)[1][:2]}",
        (0.5, "one = $held\none.flags.writeable = False\nr = one + 1"),
        (0.5, "${a.sort() u.sort() a.resize(n,refcheck=False) a.put(0,x) a.flat.__setitem__(0,x)}"),
    ],
}

REDEFINITIONS = {
    "float": [(0.6, "${step($float) step($float,2) cell.get() cell.level cell.rate halved($float)}")],
    "statement": [
        "if $bool:\n    rebind('${halved step abs float}', ${math.sin np.tanh scaler(2)})",
        "if $bool:\n    rebind('${min max}', ${mixed operator.add})",
        "if $bool:\n    step.__${defaults__=($number,) code__=mixed.__code__}",
        (2, "${Cell Base cell}.rate = $number"),
        "if $bool:\n    ${Cell Base}.${get=Base.other level=property(Base.other)}",
        "if $bool:\n    cell.${get=cell.other __class__=Base __dict__['level']=$number}",
        "if $bool:\n    vars(cell).${update(rate=$number) pop('rate',0) setdefault(p%3,x)}",
        (2, "cell.level ${= +=} $float"),
        "globals()['${p x s}'] = $number",
        (0.5, "t = ${locals().get('x') eval('x+p')}"),
    ],
}

#: Arguments that look like the usual ones.
IMPOSTORS = {
    "int_argument": ["${True Level.HIGH OddInt(3)}"],
    "float_argument": ["${OddFloat(1.5) 2 Fraction(1,3) np.array(0.5)}"],
    "list_argument": ["${OddList([1,2,3]) OddList([0.5,2,3]) [] [1] [OddInt(1),2,Level.HIGH]}"],
    "length": ["${0 1 1}"],
    "disguise": ["${read_only byte_swapped unaligned odd_array repeated_rows np.asfortranarray}"],
}
