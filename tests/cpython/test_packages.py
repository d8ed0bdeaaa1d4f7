"""Whose file it is."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import bytelift
from bytelift.cpython.packages import is_users_file, package_of


@pytest.mark.parametrize(
    ("filename", "package"),
    [
        (json.decoder.__file__, "json"),
        (os.__file__, "os"),
        ("<frozen posixpath>", "posixpath"),
        (np.linalg.__file__, "numpy"),
        (bytelift.__file__, "bytelift"),
        (str(Path("/elsewhere/dist-packages/six.py")), "six"),
        (str(Path("/project/my-site-packages/model.py")), None),
        (str(Path("/project/model.py")), None),
        ("<stdin>", None),
    ],
)
def test_the_package_of_a_file(filename, package):
    assert package_of(filename) == package
    assert is_users_file(filename) == (package is None)
