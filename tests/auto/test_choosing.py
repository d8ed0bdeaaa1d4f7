"""What `bytelift run` compiles, with the thresholds that users have."""

import pytest

from tests.auto.commands import RUN, python, write


def test_hot_code_is_compiled_and_reported(tmp_path):
    files = {
        "script.py": """
            import os, bytelift, model
            print(model.cold(100), model.Walker().walk(30_000_000))
            total = 0
            for i in range(30_000_000):
                total += i & 3
            print(total)
            print(any(region.entries for region in bytelift.explain(model.Walker.walk).regions))
            os.chdir("..")
            """,
        "model.py": """
            class Walker:
                def walk(self, steps):
                    place = 0
                    for step in range(steps):
                        place += step % 3 - 1
                    return place
            def cold(n):
                return sum([i for i in range(n)])
            """,
    }
    write(tmp_path, files)
    assert python(tmp_path, *RUN, "--report", "page.html", "script.py") == (0, "4950 0\n45000000\nTrue\n", "")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;module&gt;" in page
    assert "Walker.walk" in page


def test_nothing_to_gain_never_loads_the_compiler(tmp_path):
    script = """
        import hashlib, json, re, sys, time
        def check(word):
            return re.match("a+", word)
        while time.process_time() < 0.4:
            check("aab")
            hashlib.md5(json.dumps([1, 2]).encode())
        for i in range(20_000):
            i * i
        print("bytelift.auto.estimates" in sys.modules, "llvmlite" in sys.modules)
        """
    write(tmp_path, {"script.py": script})
    assert python(tmp_path, *RUN, "script.py") == (0, "True False\n", "")


def test_installed_packages_are_left_as_they_are(tmp_path):
    script = """
        import colorsys, sys
        sys.path.append("site-packages")
        import installed, own
        print(["ticks" in f.__code__.co_names for f in (colorsys.rgb_to_yiq, installed.f, own.f)])
        """
    write(
        tmp_path,
        {"script.py": script, "site-packages/installed.py": "def f(): ...", "own.py": "def f(): ..."},
    )
    assert python(tmp_path, *RUN, "script.py")[1] == "[False, False, True]\n"
    assert python(tmp_path, *RUN, "script.py", BYTELIFT_DISABLE="1")[1] == "[False, False, False]\n"


def test_the_compiler_never_runs_a_script_that_hides_a_standard_module(tmp_path):
    write(tmp_path, {"numbers.py": "print('once')\nfor i in range(100):\n    i * i"})
    _, output, errors = python(tmp_path, *RUN, "numbers.py", BYTELIFT_DEBUG="1")
    assert output == "once\n"
    assert "hides the standard module numbers" in errors


def test_threads_share_a_hot_function(tmp_path):
    script = """
        import sys, bytelift
        from concurrent.futures import ThreadPoolExecutor
        def work(n):
            total = 0
            for i in range(n):
                total += i % 5
            return total
        sys.setswitchinterval(1e-4)
        with ThreadPoolExecutor(3) as pool:
            totals = list(pool.map(work, [10_000_000] * 3))
        print(*totals, any(each.entries for each in bytelift.explain(work).regions))
        """
    write(tmp_path, {"script.py": script})
    assert python(tmp_path, *RUN, "script.py") == (0, "20000000 20000000 20000000 True\n", "")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_process_compiles_its_hot_function(method, tmp_path):
    script = """
        import multiprocessing, sys, bytelift
        def work(n):
            total = 0
            for i in range(n):
                total += i % 5
            return total, any(each.entries for each in bytelift.explain(work).regions)
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.apply(work, [30_000_000]))
        """
    write(tmp_path, {"script.py": script})
    assert python(tmp_path, *RUN, "script.py", method) == (0, "(60000000, True)\n", "")
