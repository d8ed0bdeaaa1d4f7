"""Running code is moved into native code. Under BYTELIFT_DEBUG that happens at the second tick."""

import contextlib
import io
import textwrap
import traceback

import pytest

from bytelift.auto.watching import watch_of, watched
from bytelift.flow import code_objects
from bytelift.runtime.lifted import lifted_of

#: By the name of the code that must have run natively.
PROGRAMS = {
    "<module>: names stay globals, in their order": """
        def scaled(x):
            return x * factor
        total = 0
        for i in range(30):
            factor = i % 4
            for j in [1.5, 2.5, 3.5]:
                total += scaled(j)
            if i == 20:
                late = len
                len = 3
        del len
        print(total, locals() is globals(), list(globals()), eval("i + j"), [k * i for k in range(9)])
        """,
    "<module>: an error has its line": """
        import numpy as np
        a = np.arange(40.0)
        n = 0
        with open(np.__file__) as file:
            try:
                while True:
                    a[n] += a[n - 1]
                    n += 1
            finally:
                print(n, a.sum(), file.closed)
        """,
    "<module>: annotations, comprehensions and definitions": """
        x = "kept"
        getters = [lambda: x for x in range(30)]
        squares = {x: [x * y for y in range(9)] for x in range(20)}
        for i in range(30):
            size: int = i * i + 1
            class Step:
                number = size
        print(x, getters[0](), squares, Step.number, sorted(globals()))
        """,
    "<module>: a name that is missing": """
        for i in range(30):
            x = i * i if i < 25 else missing
        """,
    "main: called once, with cells and a list that is rebound": """
        def main(rows, *, start=0):
            import sys
            frame, total = sys._getframe(), start
            for row in rows:
                rows = None
                for x in range(row):
                    total += x * start
            return total, frame is sys._getframe(), (lambda: start)()
        print(main([300 + i for i in range(20)], start=2))
        """,
    "main: an exception that was caught earlier keeps its line": """
        def main():
            try:
                {}["key"]
            except KeyError as error:
                kept = error
            total = 0
            for i in range(50):
                total += i
            raise ValueError(total) from kept
        main()
        """,
    "steps: a generator": """
        def steps():
            x = 0.5
            for _ in "ab":
                for _ in range(50):
                    x = 3.7 * x * (1 - x)
                x += yield x
        running = steps()
        print(next(running), running.send(0.01))
        running.throw(KeyError)
        """,
    "work: a coroutine": """
        class Pause:
            def __await__(self):
                yield
        async def work():
            total = 0
            for i in range(50):
                total += i * i
            await Pause()
            print(total)
        running = work()
        running.send(None)
        running.send(None)
        """,
    "walk: frames of a recursion that are already running": """
        def walk(depth):
            total = 0
            for i in range(4):
                total += walk(depth - 1) if depth else i
            return total
        print(walk(4))
        """,
    "energy: a method that is called from C": """
        class Base:
            def energy(self, x):
                return x * x
        class Spring(Base):
            def energy(self, x):
                return 0.5 * super().energy(x) + 3 * x
        print(sum(map(Spring().energy, range(20))))
        """,
    "inner: each of several closures": """
        def outer(k):
            def inner(n):
                s = 0
                while n:
                    s, n = s + k * n, n - 1
                return s
            return inner
        print(outer(2)(50), outer(3)(5000))
        """,
}


def outcome(code):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(code, {"__name__": "__main__"})
        except Exception as error:
            traceback.print_exception(error, file=output)
    return output.getvalue()


def native_entries(module, name):
    watches = [watch_of(code) for code in code_objects(module) if code.co_name == name]
    regions = [
        each for watch in watches if watch.promoted for each in lifted_of(watch.promoted, False).regions
    ]
    return sum(region.taken(number) for region in regions for number in range(len(region.exits)))


@pytest.mark.parametrize("title", PROGRAMS)
def test_same_as_plain(title, tmp_path):
    source, file = textwrap.dedent(PROGRAMS[title]), tmp_path / "program.py"
    file.write_text(source)
    code = compile(source, str(file), "exec")
    ticking = watched(code)
    assert outcome(ticking) == outcome(code) != ""
    assert native_entries(ticking, title.partition(":")[0])


def test_module_code_with_locals_of_its_own_is_left_alone():
    code, names = watched(compile("s = 0\nfor i in range(50): s += i", "<test>", "exec")), {}
    exec(code, {}, names)
    assert names == {"s": 1225, "i": 49}
