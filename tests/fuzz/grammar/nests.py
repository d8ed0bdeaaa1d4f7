"""Loops that passes reorder: over the elements, rows and columns of `top` and `mid`, which may overlap.

`col` is as long as their columns and `line` as their rows. `whole` holds small whole numbers.
"""

WORDS = {
    "matrix": "top top mid",
    "across": "range(1,width-1) range(1,width-1) range(width-2,0,-1) range(width) range(1,width-1,2)",
    "down": "range(1,height-1) range(1,height-1) range(height-2,0,-1) range(height)",
    "ragged": "$across $across range(i%width)",
    "near": "j j j j-1 j-1 j+1 0 width-1-j",
    "above": "i i i i-1 i-1 i+1 0",
    "update": "= = = += -= *=",
}


def _formulas(name, *leaves):
    """The rules of an arithmetic expression with these leaves."""
    return {
        f"{name}_leaf": list(leaves),
        name: [
            (3, f"${name}_leaf"),
            (6, f"(${name} ${{+ + - * /}} ${name})"),
            (2, f"(${name} ${{+ *}} $float_leaf)"),
            f"np.${{sqrt abs exp}}(${name})",
            f"np.${{maximum minimum}}(${name}, ${name})",
        ],
    }


NESTS = {
    **_formulas("item", (5, "$matrix[$above, $near]"), "col[$above]", "line[$near]", "${i j whole[i,j]}"),
    **_formulas("column", (5, "$matrix[:, $near]"), "col", "(col * ${line[$near] j top[0,j]})"),
    **_formulas("row", (5, "$matrix[$above]"), "line", "(line * ${col[$above] i top[i,0]})"),
    **_formulas("plane", (5, "$matrix"), "${(top*line) (mid+col[:,None]) top[::-1] (mid*i)}"),
    **_formulas("field", "${wide wide tall}"),
    **_formulas("stencil", "one[${1:-1 1:-1 2: :-2}, ${1:-1 1:-1 2: :-2}]", (0.2, "wide[1:-1, 1:-1]")),
    **_formulas("flux", "two[${1: :-1}]", (0.2, "wide[2:-1, 1:-1]")),
    "stages": [
        "one = $field\nr = $stencil",
        (3, "one = $field\ntwo = $stencil\n${r wide[2:-1,1:-1] tall[1:-2,2:]} = $flux"),
        "one = (wide > 0) * 1.0\ntwo = one @ one[0]\nr = one.T @ ${two one[:,0]}, ${two@one one@one[1]}",
    ],
    "item_step": [
        (6, "$matrix[i, ${j j j j-1}] $update $item"),
        "y = $item\n$matrix[i, j] $update y",
        "if $item > $float_leaf:\n    $matrix[i, j] $update $item",
        "${col[i] line[j] t} += $item",
    ],
    "column_step": [
        (6, "$matrix[:, j] $update $column"),
        "$matrix[1:, j] $update $column[${:-1 1:}]",
        "saved = $column\n$matrix[:, j] $update saved * $column",
        "col[:] $update $column",
        (2, "line[j] = whole[:, j] @ whole[:, ${0 0 j-1}] + 0.0\n$matrix[:, j] -= line[$near] * $column"),
        "line[j] $update $matrix[${0 1}, $near] + x",
    ],
    "row_step": [(4, "$matrix[i] $update $row"), "line[:] $update $row", "col[i] $update $row[1]"],
    "plane_step": [(4, "$matrix[:] $update $plane"), "$matrix[1:] $update $plane[:-1]"],
    "statement": ["$nest"],
    "nest_of_any_kind": [
        (2, "$stages"),
        (4, "for i in $down:\n    for j in $across:\n        $item_step"),
        (
            2,
            "for i in $down:\n    for j in $ragged:\n        $item_step\n        $item_step",
        ),
        "for j in $across:\n    for i in $down:\n        $item_step",
        (2, "for j in $across:\n    $column_step"),
        (2, "for j in $across:\n    $column_step\n    $column_step"),
        (2, "for i in $down:\n    $row_step\n    $row_step"),
        (2, "for i in range(${3 12}):\n    $plane_step\n    $plane_step"),
    ],
    "matrix_argument": [
        "make_array((height, width), np.${float64 float64 float32}, "
        "'${C C C C F inner reversed}', ${False False False True}, seed=${1 2 3 4})"
    ],
}
