"""Memory-mapped arrays are compiled, and give what NumPy gives."""

import numpy as np
import pytest

import bytelift
from tests.oracle import differences, ran_native_code

COMPILED = [
    "m[2, 3] += m[1, 1] * len(m); m[0, -1]",
    "m[1:-1, 1:-1] = (m[:-2, 1:-1] + m[2:, 1:-1]) / 2; m[1:3], m[0][2:], m.T",
    "m *= 2; a += m; a[0] = m[1]; m[2] = a[3] - m[4]; m, -m, m > 20, a * m",
    "np.sqrt(m), np.add(m, a, out=m), np.where(m > 9, 0, m), np.asarray(m), np.array(m[0])",
    "m.sum(), m.max(axis=0), np.mean(m, axis=1), m.std(axis=0), m.shape, m.dtype, type(m)",
    "[row[1] + row.sum() for row in m], [row for row in m[1:]]",
    "m[np.array([2, 0])], m[a > 9]",
]
LEFT_TO_NUMPY = [
    "m[3:3], m.copy()[1:], m.argmax(axis=0), m.astype(int), m.dot(m.T), np.asanyarray(m), m * 1j"
]


def described(value, root):
    if isinstance(value, list | tuple):
        return [described(item, root) for item in value]
    if type(value) is not np.memmap:
        return value
    shares = {name: attribute is vars(root)[name] for name, attribute in vars(value).items()}
    return value, value is root, value.base is root, shares


def observe(function, path):
    m, a = np.memmap(path, float, "w+", shape=(5, 6)), np.arange(30.0).reshape(5, 6)
    m[...] = a[::-1]
    return described(function(m, a), m), a, m.flush(), path.read_bytes()


@pytest.mark.parametrize("code", COMPILED + LEFT_TO_NUMPY)
def test_same_as_numpy(code, tmp_path):
    *steps, result = code.split("; ")
    scope = {"np": np}
    exec(f"def case(m, a): {'; '.join([*steps, f'return {result}'])}", scope)
    jitted = bytelift.jit(scope["case"])
    assert not list(differences(observe(scope["case"], tmp_path / "a"), observe(jitted, tmp_path / "b")))
    if code in COMPILED:
        assert [each.reason for each in bytelift.explain(jitted).breaks] == []
        assert ran_native_code(jitted)


def test_a_copy_has_plain_slices_and_a_read_only_file_is_not_written(tmp_path):
    @bytelift.jit
    def shift(m):
        m[0] += 1
        return m[1:]

    m = np.memmap(tmp_path / "data", np.int32, "w+", shape=4)
    assert [type(shift(each)) for each in (m, m.copy(), m)] == [np.memmap, np.ndarray, np.memmap]
    with pytest.raises(ValueError, match="read-only"):
        shift(np.memmap(tmp_path / "data", np.int32, "r"))
    assert m.tolist() == [2, 0, 0, 0]
    assert ran_native_code(shift)
