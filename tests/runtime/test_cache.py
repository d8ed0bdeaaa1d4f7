import errno
import os
import random
import signal
import sys
from unittest import mock

import pytest

from bytelift import settings
from bytelift.backends import cache
from bytelift.backends.llvm import machine
from bytelift.backends.llvm.helpers import Helpers
from bytelift.cli import main
from tests.runtime.processes import finish, run, start

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and signals")

PROGRAM = """
    import sys
    import bytelift
    from bytelift.backends.llvm import machine

    generated, generate = [], machine._generate
    machine._generate = lambda *arguments: generated.append(1) or generate(*arguments)
    sys.dont_write_bytecode = True
    sys.path.insert(0, sys.argv[1])
    from helper import term

    def total(n):
        result = 0
        for i in range(n):
            result += term(i)
        return result

    fast = bytelift.jit(total)
    assert fast(100) == total(100) and bytelift.explain(fast).regions[0].entries
    print(fast(100), len(generated))
"""


@pytest.fixture
def folder(tmp_path):
    with mock.patch.object(settings.current, "cache_folder", str(tmp_path / "cache")):
        yield tmp_path / "cache"


def is_hit(source="source", payload=b"payload"):
    found = cache.lookup(source)
    assert (found or cache.store(source, payload)) == payload
    return found is not None


def test_an_entry_is_found_only_by_its_source(folder):
    assert [is_hit("a", b"1"), is_hit("b", b"2"), is_hit("a", b"1"), is_hit("b", b"2")] == [0, 0, 1, 1]


def test_a_damaged_entry_is_replaced(folder):
    is_hit()
    (path,) = cache.entries()
    whole = path.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1 << n % 8]) + whole[n + 1 :] for n in range(len(whole))]
    for damaged in (*(whole[:n] for n in range(len(whole))), *flipped, whole + b"\0"):
        path.write_bytes(damaged)
        assert not is_hit()
        assert is_hit()


def test_an_entry_under_another_name_is_refused(folder):
    is_hit("a", b"1"), is_hit("b", b"2")
    first, second = cache.entries()
    second.write_bytes(first.read_bytes())
    assert is_hit("a", b"1") != is_hit("b", b"2")


def test_another_processor_or_llvm_misses(folder):
    def generates():
        with mock.patch.object(machine, "_generate", return_value=lambda: b"code") as generate:
            machine.object_code("text", Helpers())()
        return generate.called

    assert generates() and not generates()
    with mock.patch.object(machine, "_processor", return_value=("triple", "name", "+feature")):
        assert generates()
    with mock.patch("llvmlite.__version__", "0"):
        assert generates()


@posix_only
def test_what_others_can_write_to_is_not_loaded(folder, capsys):
    is_hit()
    (path,) = cache.entries()
    assert (folder.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    path.chmod(0o666)
    assert not is_hit() and is_hit()
    with mock.patch("os.geteuid", return_value=os.geteuid() + 1):
        assert not is_hit()
    folder.chmod(0o770)
    assert not is_hit() and not is_hit("other")
    assert list(cache.entries()) == [path]
    assert main(["cache", "info"]) == 0
    assert "not in use" in capsys.readouterr().out


def test_a_folder_that_cannot_be_made_costs_a_miss(folder):
    folder.write_text("a file")
    assert not is_hit() and not is_hit()


def test_a_full_disk_leaves_nothing_behind(folder):
    with mock.patch("pathlib.Path.replace", side_effect=OSError(errno.ENOSPC, "full")):
        assert not is_hit()
    assert not cache.entries()


def test_the_size_is_bounded_and_entries_in_use_stay(folder):
    with mock.patch.object(cache, "SIZE_LIMIT", 256 * 3500):
        is_hit("favourite", bytes(1000))
        for number in range(1200):
            is_hit(str(number), bytes(1000))
            assert number % 10 or is_hit("favourite", bytes(1000))
        assert cache.SIZE_LIMIT // 2 < sum(cache.entries().values()) <= cache.SIZE_LIMIT


def test_the_commands_count_and_clear_only_entries(folder, capsys):
    assert main(["cache", "clear"]) == 0 and not folder.exists()
    is_hit("a"), is_hit("b")
    others = [folder / "notes.txt", next(iter(cache.entries())).with_name("mine.bytelift")]
    for path in others:
        path.write_text("keep")
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "entries removed: 0",
        f"folder: {folder}",
        "entries: 2",
        "size: 0.0 of 256 MiB",
        "entries removed: 2",
    ]
    assert {path for path in folder.rglob("*") if path.is_file()} == set(others)


def test_processes_share_a_cache_through_edits_and_damage(folder, tmp_path):
    def outcome():
        return tuple(map(int, run(PROGRAM, tmp_path, BYTELIFT_CACHE_DIR=folder).split()))

    helper = tmp_path / "helper.py"
    helper.write_text("def term(i): return 2 * i")
    processes = [start(PROGRAM, tmp_path, BYTELIFT_CACHE_DIR=folder) for _ in range(8)]
    assert {finish(process).split()[0] for process in processes} == {"9900"}
    assert outcome() == (9900, 0)

    helper.write_text("def term(i): return 3 * i")
    assert outcome() == (14850, 1)

    generator, paths = random.Random(0), list(cache.entries())
    for path in paths:
        entry = bytearray(path.read_bytes())
        entry[generator.randrange(len(entry))] ^= 1 << generator.randrange(8)
        path.write_bytes(entry[: generator.choice([None, len(entry) // 2])])
    assert outcome() == (14850, len(paths) - 1)


@posix_only
def test_a_killed_writer_leaves_no_entry(folder):
    program = """
        import os, signal, sys
        from bytelift.backends import cache
        sys.addaudithook(lambda event, _: event == "os.rename" and os.kill(os.getpid(), signal.SIGKILL))
        cache.store("source", b"unfinished")
    """
    writer = start(program, BYTELIFT_CACHE_DIR=folder)
    writer.communicate()
    assert writer.returncode == -signal.SIGKILL
    assert not is_hit() and is_hit()
    assert cache.clear() == 2


def test_routines_are_not_translated_again_until_bytelift_changes(folder, tmp_path):
    program = """
        import sys, numpy as np, bytelift
        from bytelift.backends.llvm import units
        from bytelift.ir import routines

        translated, translate, files = [], routines._translate, units._source_files
        routines._translate = lambda routine: translated.append(1) or translate(routine)
        units._source_files = lambda folder: [*files(folder), (sys.argv[1], 0, 0)]
        fast = bytelift.jit(lambda a: (a * 2.0 + 1.0, None, True))
        assert repr(fast(np.arange(2.0))) == "(array([1., 3.]), None, True)"
        assert bytelift.explain(fast).regions[0].entries
        print(len(translated))
    """
    cold, warm, edited = (
        int(run(program, mark, BYTELIFT_CACHE_DIR=folder, BYTELIFT_DEBUG=0)) for mark in "aab"
    )
    assert warm < cold / 5 and edited == cold


def test_no_routine_depends_on_its_process():
    """If one held an address, say, then its cached code would be wrong in the next process."""
    program = """
        import hashlib, sys
        import bytelift.library, bytelift.runtime.entering
        from bytelift.backends.llvm.emit import Emitter, Module
        from bytelift.ir.routines import Routine

        bytelift.library.load_all()
        found = [each for name, module in sorted(sys.modules.items()) if name.startswith("bytelift.")
                 for each in vars(module).values() if isinstance(each, Routine) and each.callee.unit == name]
        for routine in found:
            Emitter(module := Module(), routine.callee.define()).emit("routine")
            print(routine.callee.name, hashlib.sha256(module.text().encode()).hexdigest())
    """
    processes = [
        start(program, PYTHONHASHSEED=n, BYTELIFT_NUM_THREADS=n, BYTELIFT_DEBUG=n - 1) for n in (1, 2)
    ]
    first, second = (finish(process).splitlines() for process in processes)
    assert first == second and len(first) > 50
