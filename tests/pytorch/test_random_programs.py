"""Random programs on tensors of mixed shapes, layouts and dtypes, each called with several sizes."""

import pytest

from bytelift.backends.fx import native
from tests.pytorch import random_programs
from tests.pytorch.comparing import compiled_pieces


@pytest.mark.parametrize("seed", range(12))
def test_as_in_eager(seed, monkeypatch):
    monkeypatch.setattr(native, "pays", lambda piece: True)
    program = random_programs.generate(seed)
    print(program.source)
    assert compiled_pieces(random_programs.check(program))
