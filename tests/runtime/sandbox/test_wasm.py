"""The parts of the WASM back end that need no compiled Python."""

import os
import sys
import venv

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
        *(
            ({"pyproject.toml": f"project.requires-python = '{wanted}'"}, None, doubt)
            for doubt, all_wanted in [
                (None, [">=3.9,<4", "~=3.9", "==3.14.*", "<=3.14", ">=3.8,!=3.9.*"]),
                ("requires Python", [">=3.9, <3.14", "~=3.11.0", "==3.12.*", ">=3.15"]),
            ]
            for wanted in all_wanted
        ),
    ],
)
def test_auto_passes_over_a_project_that_may_not_run(folder, files, check, doubt):
    write(folder, PURE | files)
    venv.create(folder / ".venv", symlinks=True)
    why = backend_named("wasm").cannot_run(folder, check)
    assert doubt in why if doubt else why is None


def test_auto_passes_over_the_plugins_of_the_python_on_path(folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=os.pathsep)
    write(folder, PURE)
    assert "pytest plugin" in backend_named("wasm").cannot_run(folder, "pytest")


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
    with view_of(folder, [folder / "api/.env"], [], tmp_path) as view:
        for name in ("removed", "api/.env", "api/a", "swapped/a"):
            (view / name).unlink()
        (view / "swapped").rmdir()
        (view / "swapped").symlink_to(outside)
    files = {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}
    assert files == {"edited": "new", "both": "the user's", "made/deep": "new", "api/.env": "old"}
    assert (folder / "swapped").readlink() == outside


def test_a_moved_file_stays_if_it_cannot_arrive(folder, tmp_path):
    write(folder, {"notes": "only copy", ".env": ""})
    with view_of(folder, [folder / ".env"], [], tmp_path) as view:
        (view / "notes").rename(view / "moved")
        write(folder, {"moved": "the user's"})
    assert [(folder / name).read_text() for name in ("notes", "moved")] == [
        "only copy",
        "the user's",
    ]


@pytest.mark.parametrize("mode", [0o600, 0o755])
def test_a_file_that_is_written_anew_keeps_its_mode(folder, tmp_path, mode):
    write(folder, {"script": "old", ".env": ""})
    (folder / "script").chmod(mode)
    with view_of(folder, [folder / ".env"], [], tmp_path) as view:
        write(view, {"new": "new"})
        (view / "new").replace(view / "script")
    assert ((folder / "script").read_text(), (folder / "script").stat().st_mode & 0o777) == (
        "new",
        mode,
    )
