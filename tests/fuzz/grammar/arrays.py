"""NumPy.

`$array`, `$int_array` and `$mask` have the shape that their place asks for, so they combine freely.
`$loose` is an array of whatever shape comes out, which can only be kept, reduced or reshaped further.
`$exact` holds small whole numbers, whose sums are the same in any order.
"""

WORDS = {
    "unary_ufunc": "sqrt exp log sin cos tanh arctan log1p expm1 cbrt abs floor ceil rint trunc sign square "
    "negative reciprocal conjugate",
    "binary_ufunc": "maximum minimum fmax fmin hypot arctan2 add subtract multiply true_divide fmod "
    "logaddexp floor_divide remainder power heaviside",
    "axis": "0 0 -1 -1 1 None",
    "along": "axis=$axis axis=$axis axis=$axis,keepdims=True keepdims=True axis=(0,-1) axis=None",
    "cut": ": : 1: :-1 ::2 ::-1 1::2 -2: :1 2:1 $small: :$small $small:$small $small::-2 ::p%3+1",
}

#: What every theme about arrays needs.
_STATEMENTS = {
    "statement": [(3, "$array_statement"), "$keeping"],
    "anything": ["$loose"],
}

ELEMENTS = {
    "int_leaf": [(0.5, "$int_element")],
    "float_leaf": ["$float_element"],
    "int": [(0.1, "${len(a) a.size c.shape[$small] c.ndim a.itemsize}")],
    "float": [(0.1, "${a[$int%n] a[u[$int%n]%n] a.item($small) c[$small][$small] a[$cut][$small]}")],
    "statement": [
        (6, "$float_element ${= = += -= *=} $number"),
        (3, "$int_element ${= += ^=} $int"),
        "${a u}[$int % n] ${= +=} $number",
        "a[$int % n], b[$small] = $float_element, $float_element",
        "$row_loop",
    ],
    "loop_header": [(3, "$axis_header")],
}

ELEMENTWISE = {
    **_STATEMENTS,
    "loop_header": [(0.3, "$axis_header")],
    "array_leaf": ["$view"],
    "int_array_leaf": ["$int_view"],
    "mask_leaf": ["($view $compare $float_leaf)"],
    "loose_leaf": [(12, "$any_view"), "${np.array(x) a[0] a[:0] c[:,:0] c[:1,:1] (u>0) c[None]}"],
    "loose": [(3, "$any_array"), "$any_mask"],
    "operand": [(5, "$array"), (2, "$float_leaf"), "$number"],
    "array": [
        (9, "$view"),
        (8, "($array ${+ + - * * /} $operand)"),
        (3, "($operand ${+ - * /} $array)"),
        (0.5, "($array ${// %} $operand)"),
        "($array ** ${2 2 3 0.5 -1.0 1.7 -1 0 1 x p%4})",
        "(${- + abs}($array))",
        "$int_array",
        (0.3, "$mask"),
        (0.7, "$array.${copy() real imag conj() round(1)}"),
        (0.7, "$array.astype($any_type)"),
        (0.5, "np.${zeros_like($array) ones_like($array) full_like($array,$number)}"),
        (0.5, "np.${zeros($shape) ones($shape,$any_type) full($shape,$number)}"),
        (3, "np.$unary_ufunc($array)"),
        (2, "np.$binary_ufunc($array, $operand)"),
        (2, "np.where($mask, $operand, $operand)"),
        "np.clip($array, ${-1 0 -0.5 x None $view}, ${1 2.5 100 p})",
    ],
    "int_array": [
        (6, "$int_view"),
        (4, "($int_array ${+ - * & | ^ // %} $int_array)"),
        (3, "($int_array ${+ - * & | ^ // %} $int)"),
        "($int_array ${<< >>} ${1 3 7 40 (q%70)})",
        "(${- ~ abs}($int_array))",
        (0.7, "$mask.astype(np.$int_type)"),
    ],
    "mask": [
        (6, "($array $compare $operand)"),
        "($int_array $compare $int)",
        (1.5, "($mask ${& | ^} $mask)"),
        (0.5, "(~$mask)"),
        "np.${isnan isfinite isinf logical_not}($array)",
        (0.5, "np.logical_${and or xor}($array, $operand)"),
    ],
    "shaped_statement": [
        (4, "$target = $array"),
        "$target = $operand",
        (4, "$target ${+= += -= *= /=} $operand"),
        (1.5, "$int_target ${= += *= ^= &=} $int_array"),
        (4, "$temporary ${= = = += *=} $array"),
        (2, "saved = $array\n$target ${= +=} $operand\n$target ${= +=} saved * $operand"),
        "saved = $array\nr = saved ${+ *} $operand\nsaved ${+= *=} $operand",
        "$target, $target = $array, $array",
        "np.$binary_ufunc($array, $operand, out=$target${, , , ,where=$mask})",
        (0.5, "r = np.$unary_ufunc($array, ${out=$target dtype=np.$float_type})"),
        (0.5, "${np.copyto($target,$array) $view.fill($number)}"),
        (0.5, "v, b = b, v"),
    ],
}

LAYOUTS = {"operand": ["$broadcast"]}

REDUCTIONS = {
    **_STATEMENTS,
    "int": [
        "$any_array.${argmax argmin}()",
        "$any_mask.sum()",
        "np.count_nonzero($any_array)",
        "$any_int_array.${sum max min prod}()",
    ],
    "float": [
        (3, "$vector.${sum sum mean prod}()"),
        (2, "np.sum($any_array * 0.5)"),
        (2, "$any_array.${max min}()"),
        "($vector * 1.0).${var std}(${ddof=0 ddof=1})",
        "np.${nansum nanmax nanmin nanmean ptp}($vector)",
        "${sum max min}($short)",
    ],
    "bool": [
        (2, "$any_mask.${any all}()"),
        "np.${allclose array_equal}($any_view, ${a b c $any_view})",
    ],
    "array": [(0.5, "$axis_reduction"), (0.2, "$array.${cumsum cumprod}(axis=${0 -1})")],
    "loose": [
        (3, "$short.${sum mean prod var std max min any all}($along)"),
        (2, "np.${nansum nanprod nanmean nanvar nanstd nanmax nanmin ptp count_nonzero}($short, $along)"),
        "np.${argmax argmin nanargmax nanargmin}($loose, axis=$axis, keepdims=${False False True})",
        "np.${cumsum cumprod nancumsum nancumprod}($loose, axis=$axis)",
        "$short.${sum prod mean cumsum}(axis=$axis, dtype=$any_type)",
        "np.${add multiply maximum minimum logical_or fmax subtract}.${reduce accumulate}($short, ${0 -1})",
        "np.${add multiply subtract maximum less}.outer($short, ${$short[:3] a[:2]})",
        (0.5, "np.${sum max min}($short, ${initial=$number initial=$number,where=$short>0})"),
        (0.5, "np.${median average}($short, axis=$axis)"),
    ],
    "statement": [
        (3, "$array_statement"),
        (3, "$keeping"),
        (0.3, "np.${sum max mean}(c * $float_leaf, axis=1, out=${a v c[:,0]})"),
        (0.3, "np.cumsum(${a b a[::-1]}, out=${a v})"),
    ],
}

PRODUCTS = {
    **_STATEMENTS,
    "exact": ["($mask * ${1 3 1.0 2.0 np.float32(2)})", (0.2, "$mask"), (0.5, "($int_array % 3 * 1.0)")],
    "array": [(0.7, "$product")],
    "float": ["$inner_product"],
    "loose": [
        "np.einsum('${ij,ij->i ij,ij-> ij,kj->ik ij,ik->kj ij,ij->ji}', $exact_matrix, $exact_matrix)",
        "np.einsum('${ij->j ij-> ij->ji}', $exact_matrix)",
        "np.tensordot($exact_matrix, $exact_matrix, ${2 (0,0) ([1],[1])})",
        "np.${dot matmul}($exact_matrix.T, $exact_matrix)",
        "($exact_matrix.T[None] @ np.stack([$exact_matrix, $exact_matrix]))",
        "np.${inner vdot}($exact_matrix, $exact_matrix)",
        "np.outer($short, a[:4])",
        "np.${convolve correlate}($exact_matrix[:, 0], $exact_matrix[0], '${full same valid}')",
        "np.linalg.${inv det cholesky}($square)",
        "np.linalg.solve($square, ${c[0] c.T c[-1,::-1]})",
        "np.linalg.norm($exact_matrix, axis=$axis)",
        "np.cross(c[0, :${2 3}], c[1, :3])",
        "np.trace($square)",
    ],
    "square": ["(np.eye(m) * ${9 9 0} + (c[0] ${+ *} c[-1][:, None]))"],
}

SHAPES = {
    "statement": ["$array_statement", (3, "$keeping"), (0.5, "$reshaped_store")],
    "reshaped_store": ["$loose[...] ${= += *=} $number", "np.fill_diagonal(${c w d}, $number)"],
    "anything": [(9, "$loose"), "$short.${shape tolist() ndim size}"],
    "array": [
        "np.flip($array, ${None 0 -1})",
        (3, "np.roll($array, ${1 -1 -2 4 p}, ${None 0 0 -1 -1})"),
        "$array.${ravel() flatten() reshape(-1)}.reshape($shape)",
        "np.${stack array}([$array, $array])[${0 1}]",
        "np.concatenate(($array[:1], $array[1:]))",
        "np.diff(np.concatenate(($array[:1], $array)), axis=0)",
        "np.repeat($array, 2, axis=-1)[..., ::2]",
        "np.${triu tril}($array[None], ${0 1 -1})[0]",
        "($array + np.arange($shape[-1]))",
        "($array * np.linspace($float_leaf, 2, $shape[-1]))",
    ],
    "float": [(0.2, "np.array([$float, $number, $number])[$small]")],
    "loose": [
        (3, "$loose[${$cut $cut,$cut ...,$cut None,$cut $cut,None $small ...,$small $small,$cut}]"),
        (2, "($loose ${+ * - >} ${$number $loose})"),
        (2, "$loose.${T ravel() ravel('F') flatten() flatten('F') squeeze() copy() copy('K') copy('F')}"),
        "$loose.reshape(${-1 -1,1 1,-1 (2,-1) -1,m n,-1 -1,order='F'})",
        "$loose.${swapaxes(0,-1) diagonal($small) astype($any_type) astype(float,copy=False) view()}",
        "np.${asarray array ascontiguousarray asfortranarray atleast_1d atleast_2d copy}($loose)",
        "np.${flipud fliplr transpose zeros_like ones_like real imag}($loose)",
        "np.${expand_dims($loose,$small) moveaxis($loose,0,-1) broadcast_to(a,(2,n)) squeeze($loose,0)}",
        "np.roll($loose, ${$small p (1,2)}, ${$axis (0,1)})",
        "np.pad($loose, ${1 (0,2) p%3}, ${'constant' 'edge' 'wrap' 'reflect' constant_values=$number})",
        "np.diff($loose, ${1 1 2 0}, ${0 -1})",
        "np.${repeat($loose,$small,$axis) tile($loose,$small) tile($loose,(2,1)) repeat(a,u%3)}",
        (2, "np.${concatenate hstack vstack column_stack stack}(${$joined list($joined)})"),
        "np.${concatenate stack}($joined, axis=$axis)",
        "np.append($loose, ${$number $loose [1,2]})",
        "np.${triu tril diag}($loose[:9], $small)",
        "np.${eye(m,k,$small) eye($small,dtype=$any_type) identity(m) full((m,$small),$number)}",
        "np.arange(${m $small,9,2 0.0,x%5,0.3 p%9,-3,-1 m,dtype=$any_type})",
        "np.linspace($number, $number, ${m $small}, endpoint=${True False})",
        "np.meshgrid(a[:3], $short.ravel(), indexing='${xy ij}')[${0 1}]",
        "np.array(${[$number,$number] [[$number,1],[x,$number]] $number items [a,b] [],$any_type})",
        "np.round($loose, ${0 1 -1})",
        "np.${sort argsort}($any_int_array, ${0 -1}${, ,kind='stable'})",
    ],
}

INDEXING = {
    **_STATEMENTS,
    "int": [
        "len($selection)",
        "np.nonzero($any_mask)[${0 -1}].size",
        "np.searchsorted(np.sort(u), $number, '${left right}')",
    ],
    "float": [
        (2, "$selection.${sum mean max}()"),
        "np.interp($float, np.arange(n), a)",
    ],
    "array": [(0.6, "$array[$indexes]"), (0.2, "np.take($array, $indexes, axis=0)")],
    "shaped_statement": [
        "$view[$mask] ${= = += *=} $number",
        (3, "$masked_statement"),
        (2, "$view[$indexes] ${= = +=} $operand"),
        "np.${add add maximum subtract multiply}.at($view, $indexes, $operand)",
    ],
    "statement": [
        (3, "$array_statement"),
        (2, "$keeping"),
        (0.5, "one = $selection\n$statement\nr = one ${* + /} $number, one.${sum max mean}()"),
        (0.3, "np.add.at(c, (u % n, u % m), ${$number a})"),
        (0.3, "${a c d}.flat[${$small $cut}] ${= +=} $number"),
        (0.3, "for one in np.ndindex(c.shape):\n    w[one] += d.T.flat[0] * $float + c[one]"),
        (0.5, "c[$rows, ${$cut $small u%m}] ${= +=} $number"),
        (0.3, "c[${a>$float_leaf :,c[0]>0}] ${= *=} ${$number c[0,0]}"),
    ],
    "rows": ["${u%n u%n-n u [0,-1,0] (u%n)[:,None] np.argsort(u,kind='stable') a>$float_leaf}"],
    "loose": [
        (2, "$selection"),
        (3, "${c d w}[${$rows $rows,$cut $rows,$small $rows,u%m :,u%m $cut,[1,0] None,$rows}]"),
        "${a[$rows] u[$rows] a[u[:,None]%n]}",
        "np.take($loose, ${u%2 [0,-1] $small u}, $axis${, ,mode='wrap' ,mode='clip'})",
        "np.${flatnonzero($loose) argwhere($any_mask) where($any_mask)[0] nonzero($loose)[-1]}",
        "np.bincount(${u%5 abs(u)%9}${, ,a ,minlength=7})",
        "np.histogram($short, ${4 3,(-2,2) np.arange(4) p%5+1})[${0 0 1}]",
        "np.${searchsorted(np.sort(u),$loose) interp($loose,np.arange(n),a) unique(u) digitize(a,[0,1])}",
    ],
}

#: Functions that are built from others, on anything that NumPy takes for an array.
COMPOSITES = {
    "statement": [(8, "$keeping"), "$array_statement"],
    "anything": [(6, "$loose"), "$several"],
    "like": [(8, "$short"), "${$number [$number,$number] [[1,2],[p,4]] items pair range(m) [a,b]}"],
    "several": [
        "np.${split array_split}($like, ${1 2 3 [1] [1,3] [3,1]}, $axis)",
        "np.${tril_indices triu_indices}(m, $small)",
        "np.${unravel_index($int%6,(2,3)) unravel_index(u%6,(3,2)) ix_(u%2,[0,1]) indices((m,k))}",
        "np.unique($any_int_array, return_${counts inverse index}=True)",
        "np.${isscalar iscomplexobj isrealobj ndim shape size}($like)",
        "np.${result_type($loose,$number).str issubdtype($loose.dtype,np.floating) finfo(a.dtype).eps}",
        "list(${np.ndindex(m,k) np.ndenumerate($short) $short.flat})",
    ],
    "loose": [
        (3, "np.${sum mean max argmin any std nanargmax nanmean ptp cumsum median average}($like, $axis)"),
        (2, "np.${angle nan_to_num isposinf isneginf atleast_3d rot90 ravel abs round flip diff}($like)"),
        "np.${isclose add maximum append outer}($like, $like)",
        "np.${gradient trapezoid cumulative_sum}($like, axis=$axis)",
        "np.${gradient($like,$float) trapezoid(a,b) trapezoid($like,dx=$float) average(a,weights=b)}",
        "np.delete($like, ${$small [0,1] [0,0] slice(1,2)}, $axis)",
        "np.insert($like, ${$small [0,1]}, $like, $axis)",
        "np.${polyval([1,x,2],$like) polyval(c[0],$like) digitize($like,[-1,0,2]) digitize(a,[2,0],True)}",
        "np.${logspace($float_leaf,2,m) tri(m,k,$small) dstack($joined) unique($any_int_array)}",
        "np.select([a > $float_leaf, u > 0], [$like, b], $number)",
        "np.take_along_axis(c, ${np.argsort(c,kind='stable') u[:,None]%m u[:,None]}, ${1 -1 0})",
        "np.lib.stride_tricks.sliding_window_view($like, ${1 2 3}, ${0 -1}).copy()",
        "np.${sort($like,$axis) partition(u,$small)[$small] nan_to_num($like,nan=$float,posinf=9)}",
        "${$loose.mT $loose.flat[$cut] np.astype($loose,$any_type) $any_int_array.view(np.uint8)}",
    ],
    "shaped_statement": [(0.2, "np.putmask($view, $mask, ${$number $array})")],
}
