"""Locals and loops."""

import numpy as np

from tests.differential.observe import data, outcome, warned


def case_variable_changes_type_midway(jit):
    """One local is an int, then a float, then an array, then None."""

    @jit
    def f(n):
        x = 0
        for i in range(n):
            if i == 1000:
                x = x / 4
            elif i == 2000:
                x = x * np.ones(3)
            elif i == 3000:
                x = None
                break
            x = x + 1
        return x

    return [f(n) for n in (900, 1500, 2500, 3500, 0, 900)]


def case_unbound_local_after_loop(jit):
    """A local that no iteration assigned stays unbound."""

    @jit
    def f(a, limit):
        for i in range(len(a)):
            if a[i] > limit:
                last = i
        return last

    a = data(3000)
    return [outcome(f, a, 0.0), outcome(f, a, 9.0), outcome(f, a[:0], 0.0), outcome(f, a, 3.9)]


def case_loop_variable_after_loop(jit):
    """The loop variable keeps its last value and assigning to it skips nothing."""

    @jit
    def f(start, stop, step):
        i, count = "unset", 0
        for i in range(start, stop, step):
            count += 1
            i += 10
            stop = 0
        return i, count

    spans = [
        (0, 3000, 1),
        (3000, 0, -7),
        (5, 5, 1),
        (0, 10, -1),
        (0, 10, 0),
        (0, 10.0, 1),
        (2**63 - 3000, 2**63 - 1, 7),
        (2**63 - 1000, 2**63 + 1000, 1),
    ]
    return [outcome(f, *s) for s in spans]


def case_for_else_and_while_else(jit):
    """else clauses run only without break, also after zero trips."""

    @jit
    def f(a, target):
        for r in range(a.shape[0]):
            c = 0
            while c < a.shape[1]:
                if a[r, c] == target:
                    break
                c += 1
            else:
                continue
            break
        else:
            return "absent"
        return r, c

    a = np.arange(3000).reshape(60, 50)
    return [f(a, 2222), f(a, -1), f(a[:0], 1), f(a[:, :0], 1), f(a, 0)]


def case_invariant_error_in_untaken_code(jit):
    """A loop-invariant expression raises only if it is reached."""

    @jit
    def f(a, b, d, limit):
        s = 0.0
        for i in range(len(a)):
            if a[i] > limit:
                s += 1 / d + b[5]
        return s

    a = data(3000)
    return [
        outcome(f, *args)
        for args in [
            (a, a, 2, 0.0),
            (a, a, 0, 9.0),
            (a, a[:2], 2, 9.0),
            (a[:0], a, 0, 0.0),
            (a, a, 0, 3.9),
            (a, a[:2], 2, 3.9),
        ]
    ]


def case_unused_results_still_raise(jit):
    """Values that are never used still raise and warn."""

    @jit
    def f(a, b, k):
        unused = a / b
        for i in range(len(a)):
            a[i + k]
        return len(a)

    a = np.ones(2000)
    return [warned(f, a, a, 0), warned(f, a, a * 0, 0), warned(f, a, a[:7], 0), warned(f, a, a, 1)]


def case_iteration_sees_mutation(jit):
    """Array and list iterators observe changes made by the loop body."""

    @jit
    def f(a, work):
        for i, x in enumerate(a):
            if i + 1 < len(a):
                a[i + 1] += x
        for x in work:
            if x > 0:
                work.append(x - 1)
        return len(work)

    a, work = np.ones(2000, np.int64), [2000]
    return [f(a, work), a.copy(), f(a, [3, 4]), a, work]
