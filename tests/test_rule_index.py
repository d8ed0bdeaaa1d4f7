"""Rules are found through the index as they are when the whole library is imported."""

from bytelift.capture import index
from tests import rule_index
from tests.runtime.processes import finish, start

PROGRAM = """
    import collections, hashlib, heapq, math, sys
    import numpy as np
    import bytelift
    from bytelift import library
    from bytelift.runtime.jit import lifted_state

    def stencil(a):
        for _ in range(2):
            a[1:] = 0.5 * (a[1:] + a[:-1])

    def mixed(a):
        counts, heap = collections.defaultdict(int), []
        for i, x in enumerate(sorted([3, 1, 2])):
            counts[x] += 1
            heapq.heappush(heap, math.sqrt(i))
        return len(counts), heap[0], (a @ a, np.outer(a, a).sum(axis=0), a[a > 1.0], np.zeros_like(a))

    if sys.argv[1] == "all":
        library.load_all()
    for function in stencil, mixed:
        fast = bytelift.jit(function)
        assert repr(fast(np.arange(50.0))) == repr(function(np.arange(50.0)))
        region = lifted_state(fast).regions[0]
        print(hashlib.sha256(region.native.text.encode()).hexdigest(), [each.reason for each in region.exits])
        print(sum(name.startswith("bytelift.library.") for name in sys.modules))
"""


def test_the_index_has_every_rule():
    missing = rule_index.entries(rule_index.derive()) - rule_index.entries(rule_index.FILE.read_text())
    assert not missing, "run `python -m tests.catalogue`"


def test_a_program_imports_little_of_the_library_and_gets_the_same_code():
    processes = [start(PROGRAM, mode, BYTELIFT_DEBUG=0) for mode in ("some", "all")]
    some, everything = (finish(process).splitlines() for process in processes)
    assert some[::2] == everything[::2]
    assert int(some[1]) < int(some[3]) < int(everything[1]) > 2 * int(some[1])


def test_asking_for_a_name_runs_no_code_of_the_objects():
    def refuse(*_):
        raise AssertionError

    class Meta(type):
        __getattribute__ = refuse

    class Hooked(metaclass=Meta):
        __getattr__ = __getattribute__ = refuse

    class Computed:
        __name__ = property(refuse)

    targets = Hooked, Hooked(), Computed(), len, [].append, refuse
    assert [index.name_of(each) for each in targets] == ["Hooked", "?", "?", "len", "append", "refuse"]
