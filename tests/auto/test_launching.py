"""Under `bytelift run` a program sees what it sees under `python`, and ends in the same way."""

import py_compile
import signal
import zipapp

import pytest

from tests.auto.commands import RUN, python, write

SURROUNDINGS = """
    import atexit, pickle, sys
    import __main__
    class Point: ...
    print(sys.argv, sys.path[:2], __file__, __package__, __spec__ and __spec__.name)
    print(vars(__main__) is globals())
    print(list(globals()), getattr(__loader__, "__name__", type(__loader__)), type(__builtins__))
    print(pickle.loads(pickle.dumps(Point())).__class__, sys.stdin.read(), sys.stdout.errors)
    atexit.register(print, "at exit")
    """
POOL = """
    import multiprocessing, sys
    def square(x):
        return x * x, __name__
    if __name__ == "__main__":
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            print(pool.map(square, range(5)))
    """
FILES = {
    "tools/show.py": SURROUNDINGS,
    "app/__init__.py": "import sys; print(sys.argv)",
    "app/__main__.py": SURROUNDINGS,
    "fails.py": "import helper\ntry:\n    helper.divide(0)\nfinally:\n    print('cleaned up')",
    "helper.py": "def divide(x):\n    for _ in range(9):\n        y = 1 / x",
    "malformed.py": "x = 1\nprint(x 2)",
    "imports_malformed.py": "import malformed",
    "exits.py": "raise SystemExit(7)",
    "complains.py": "import sys\nsys.exit('no input')",
    "interrupted.py": "import signal\nwhile True:\n    signal.raise_signal(signal.SIGINT)",
    "hooked.py": "import sys, traceback\nsys.excepthook = lambda *e: traceback.print_tb(e[2])\n1 / 0",
    "endless.py": "def f(n):\n    return f(n + 1)\nf(0)",
    "pool.py": POOL,
    "shadows/main.py": "import bisect\nprint(bisect.MINE)",
    "shadows/bisect.py": "MINE = 1",
    "latin.py": "# coding: latin-1\r\nprint(ascii('é'))\r\n".encode("latin-1"),
    "marked.py": "print(ascii('é'))".encode("utf-8-sig"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    write(folder, FILES)
    zipapp.create_archive(folder / "app")
    py_compile.compile(folder / "tools/show.py", folder / "show.pyc")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "./tools/show.py a -- --help -m --report x",
        "-m tools.show -- -h",
        "-mapp a",
        "app.pyz a",
        "show.pyc",
        "-",
        "fails.py",
        "-m fails",
        "malformed.py",
        "imports_malformed.py",
        "exits.py",
        "complains.py",
        "interrupted.py",
        "hooked.py",
        "endless.py",
        "pool.py fork",
        "pool.py spawn",
        "shadows/main.py",
        "latin.py",
        "marked.py",
    ],
)
def test_same_as_python(folder, command):
    stdin = "import sys; print(sys.argv, sys.path[0], __file__)"
    expected = python(folder, *command.split(), stdin=stdin)
    assert expected != (0, "", "")
    assert python(folder, *RUN, *command.split(), stdin=stdin) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "expected a script, or -m and a module"),
        ("-m", "expected a script, or -m and a module"),
        ("--fast exits.py", "unrecognized arguments: --fast"),
        ("absent.py", "cannot read absent.py: No such file"),
        ("shadows", "shadows has no __main__.py"),
        ("--report page.html -m absent", "No module named absent"),
        ("--report absent/page.html exits.py", "cannot write absent/page.html: No such file"),
        ("--report=tools exits.py", "cannot write tools: Is a directory"),
        ("--report helper.py exits.py", "--report would overwrite helper.py"),
    ],
)
def test_wrong_use_gets_one_line(folder, command, message):
    status, output, errors = python(folder, *RUN, *command.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert errors.startswith(f"bytelift run: {message}")
    assert not (folder / "page.html").exists()


def test_a_bad_setting_gets_one_line(folder):
    message = "bytelift run: BYTELIFT_NUM_THREADS must be a positive whole number, not 'many'\n"
    assert python(folder, *RUN, "exits.py", BYTELIFT_NUM_THREADS="many") == (2, "", message)


def test_an_interrupt_in_native_code_has_only_the_script_in_its_traceback(tmp_path):
    script = """\
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        n = 0
        while True:
            n += 1
            if n == 1000:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
        """
    write(tmp_path, {"script.py": script})
    status, _, errors = python(tmp_path, *RUN, "script.py", BYTELIFT_DEBUG="1")
    assert (status, errors.count("  File "), errors.splitlines()[-1]) == (
        -signal.SIGINT,
        1,
        "KeyboardInterrupt",
    )
