"""The parts of the WASM back end that need no compiled Python."""

import sys

import pytest

from korg.errors import KorgError
from korg.runtime.sandbox import backend_named, choose_sandbox
from korg.runtime.sandbox.wasm.view import view_of
from korg.settings import Policy
from tests.support.folders import write

PURE = {"app.py": "import json\n", "test_app.py": "import pytest\nfrom app import json\n"}


@pytest.mark.parametrize(
    ("files", "check", "doubt"),
    [
        ({}, None, None),
        ({}, "X=1 python -m unittest && pytest -q", None),
        ({}, "pytest || make", "make"),
        ({}, "python -m mypy", "mypy"),
        ({}, "pytest | tail", "pipe"),
        ({"a.py": "import numpy"}, "pytest", "numpy"),
        ({"a.py": "from urllib import request"}, "pytest", "urllib.request"),
        ({"a.py": "import os\nos.system('')"}, "pytest", "system"),
        ({"src/lib.rs": ""}, None, "not pure Python"),
    ],
)
def test_auto_passes_over_a_project_that_may_not_run(folder, files, check, doubt):
    write(folder, PURE | files)
    why = backend_named("wasm").cannot_run(folder, check)
    assert doubt in why if doubt else why is None


def test_without_the_extra_it_says_how_to_install_it(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "componentize_py", None)
    with pytest.raises(KorgError) as raised:
        choose_sandbox(Policy(sandbox="wasm"), folder)
    assert "pip install '.[wasm]'" in raised.value.hint


def test_a_view_carries_changes_back_and_loses_nothing_else(folder, tmp_path):
    names = ["edited", "removed", "both", "api/.env", "api/a", "swapped/a"]
    write(folder, dict.fromkeys(names, "old"))
    (outside := tmp_path / "outside").mkdir()
    with view_of(folder, [folder / "api/.env"], [], tmp_path) as view:
        assert (view / "api/.env").read_text() == ""
        write(view, {"edited": "new", "both": "new", "made/deep": "new", "api/.ENV": "new"})
        write(folder, {"both": "the user's"})
        for name in ("removed", "api/.env", "api/a", "swapped/a"):
            (view / name).unlink()
        (view / "swapped").rmdir()
        (view / "swapped").symlink_to(outside)
    files = {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}
    assert files == {"edited": "new", "both": "the user's", "made/deep": "new", "api/.env": "old"}
    assert (folder / "swapped").readlink() == outside
