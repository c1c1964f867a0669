"""Finds the project's Python, and makes a shadow of it that imports the worktree's code.

An editable install names the project's folder. Where the worktree cannot be mounted there,
commands get a virtualenv of links in which only the files that name the project are rewritten.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from korg.runtime.environment.borrowing import relocated
from korg.runtime.environment.files import is_virtualenv

_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import json, os, site, sysconfig
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps({
    "prefix": sys.prefix,
    "base": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    "version": "%d.%d" % sys.version_info[:2] + ("t" if "t" in sys.abiflags else ""),
    "sites": [path for path in sys.path if path in user + site.getsitepackages()],
    "scripts": [os.path.join(site.getuserbase(), "bin") for _ in user]
    + [sysconfig.get_path("scripts")],
}))
"""
_ABSOLUTE_PATH = re.compile(r"""(?:^|(?<=['"]))/[^'"\r\n]+""", re.MULTILINE)
_PYTHON_SCRIPT = re.compile(rb"#!(?:.*python|/bin/sh\n'''exec' .*python)")


class Interpreter(NamedTuple):
    prefix: str
    base: str
    version: str
    sites: list[str]
    scripts: list[str]

    def points_into(self, project: Path) -> bool:
        paths = linked_paths(self.sites)
        return any(Path(path).resolve().is_relative_to(project) for path in paths)


def package_folders(virtualenv: Path) -> list[str]:
    return sorted({str(path.resolve()) for path in virtualenv.glob("lib/python*/site-packages")})


def linked_paths(sites: Sequence[str]) -> list[str]:
    """Where the editable installs in `sites` have their code."""
    return [path for entry in _entries(sites) for path in _ABSOLUTE_PATH.findall(_pointer(entry))]


def chosen_environment(project: Path, virtualenvs: Sequence[str]) -> Path | None:
    """The environment that `python` should mean: the project's own, else the active one."""
    own = [name for name in (".venv", "venv", *virtualenvs) if "/" not in name]
    active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    prefixes = (*(project / name for name in own if name in virtualenvs), *map(Path, active))
    return next((prefix for prefix in prefixes if (prefix / "bin/python").exists()), None)


def describe_python(
    python: Sequence[str], project: Path, variables: Mapping[str, str]
) -> Interpreter | None:
    """What the Python that these words start says of itself, or None if it does not start."""
    try:
        done = subprocess.run(
            [*python, "-B", "-c", _DESCRIBE],
            cwd=project,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        return Interpreter(**json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
        return None


def read_virtualenv(prefix: Path) -> Interpreter:
    """What a virtualenv's files say of its Python, which is not started."""
    sites = package_folders(prefix)
    version = Path(sites[0]).parent.name.removeprefix("python") if sites else "3.x"
    base = os.path.realpath(prefix / "bin/python")
    return Interpreter(str(prefix), base, version, sites, [str(prefix / "bin")])


def make_shadow(python: Interpreter, shadow: Path, moves: Mapping[Path, Path]) -> None:
    site = shadow / f"lib/python{python.version}/site-packages"
    site.mkdir(parents=True)
    (shadow / "lib64").symlink_to("lib")
    (shadow / "pyvenv.cfg").write_text(
        f"home = {os.path.dirname(python.base)}\ninclude-system-site-packages = false\n"
    )
    for entry in _entries(python.sites):
        text = _pointer(entry)
        moved = _ABSOLUTE_PATH.sub(lambda path: _moved(path[0], moves), text)
        if moved != text:
            (site / entry.name).write_bytes(os.fsencode(moved))
        elif entry.name != "__pycache__":
            (site / entry.name).symlink_to(entry)
    _add_scripts(python, shadow, moves)


def _add_scripts(python: Interpreter, shadow: Path, moves: Mapping[Path, Path]) -> None:
    scripts = shadow / "bin"
    scripts.mkdir()
    for name in ("python", "python3", f"python{python.version}"):
        (scripts / name).symlink_to(python.base)
    for entry in _entries(python.scripts):
        copy = scripts / entry.name
        if copy.exists() or not entry.is_file() or not os.access(entry, os.R_OK):
            continue
        # pipx and uv link to tools that need a virtualenv of their own.
        if entry.is_symlink() and not is_virtualenv(python.prefix):
            continue
        with entry.open("rb") as file:
            runs_python = _PYTHON_SCRIPT.match(file.read(1024))
        if runs_python:
            body = entry.read_bytes().partition(b"\n")[2]
            copy.write_bytes(b"#!%s\n%s" % (os.fsencode(scripts / "python"), body))
            shutil.copymode(entry, copy)
        elif entry.name == "activate":
            text = os.fsdecode(entry.read_bytes())
            copy.write_bytes(os.fsencode(relocated(text, {**moves, Path(python.prefix): shadow})))
        elif is_virtualenv(python.prefix):
            copy.symlink_to(entry)


def _entries(folders: Sequence[str]) -> list[Path]:
    """The entries of all `folders`. Of two with one name the first wins, as on a search path."""
    found = {entry.name: entry for folder in reversed(folders) for entry in Path(folder).glob("*")}
    return list(found.values())


def _pointer(entry: Path) -> str:
    """The text of a file with which an installer may point at source code, else nothing."""
    finder = entry.name.startswith("_") and entry.suffix == ".py"
    if (finder or entry.suffix in (".pth", ".egg-link")) and os.access(entry, os.R_OK):
        return os.fsdecode(entry.read_bytes())
    return ""


def _moved(path: str, moves: Mapping[Path, Path]) -> str:
    # The project may have been installed under another of its names.
    real = os.path.realpath(path)
    moved = relocated(real, moves)
    return path if moved == real else moved
