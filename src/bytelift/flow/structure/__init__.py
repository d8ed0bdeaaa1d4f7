"""The structured form: a function as a tree of statements. `tree` defines it and `render` prints it.

The stages, which `build` runs in order:

    steps      a graph of single instructions, with the compiler's idioms and duplicates undone
    scopes     explicit entries into the ranges of handlers; `with` and `finally` recognised
    lift       the stack replaced by temporaries, giving a graph of passages of statements
    reduce     temporaries inlined (`inline`); `and`, `or`, conditionals and comprehensions rebuilt
    place      each passage given its place in the nesting
    emit       edges turned into fall-through, `break`, `continue` or labelled exits
"""
