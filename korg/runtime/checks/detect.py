"""Finds the command that tests a project."""

import re
import shlex
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path, PurePosixPath

from korg.runtime.checks.scripts import MAKEFILES, npm_script
from korg.runtime.commands import Runner
from korg.runtime.environment import environment_files, walk
from korg.runtime.sandbox import choose_sandbox
from korg.settings import load_settings

_PYTEST = "python -m pytest -q"
_TEST_FUNCTION = re.compile(r"^[ \t]*(?:async +)?def +test", re.MULTILINE)
_BARE_TEST = re.compile(r"^(?:async +)?def +test|^(?:import|from) +pytest\b", re.MULTILINE)
_TEST_CASE = re.compile(r"^class +\w+ *\([^)]*Test", re.MULTILINE)
_RUST_TEST = re.compile(r"#\[(?:\w+::)*(?:rs)?test\b|^\s*//[/!] *```", re.MULTILINE)


def detect_check(root: Path, runner: Runner | None = None) -> str | None:
    """A command that would run tests in `root`. A manifest at the top decides between several.

    A worktree has no environment of its own, so it needs the `runner` that lends it one.
    """
    found = environment_files(root)
    entries = walk(root, {*found.ignored, *found.folders})
    files = [
        PurePosixPath(path)
        for path, entry in entries
        if entry.is_file() and not path.startswith(".") and "/." not in path
    ]
    is_python = any((root / name).exists() for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    others = (_cargo, _npm, _go)
    python = partial(_python, runner=runner)
    order = (python, *others) if is_python else (*others, python)
    return next((command for detect in (*order, _make) for command in detect(root, files)), None)


def _python(root: Path, files: list[PurePosixPath], runner: Runner | None) -> Iterator[str]:
    named = (path for path in files if path.match("test*.py") or path.match("*_test.py"))
    tests = {path: text for path in named if _TEST_FUNCTION.search(text := read_text(root / path))}
    cases = [path for path, text in tests.items() if _TEST_CASE.search(text)]
    collected = [path for path in tests if path.match("test_*.py") or path.match("*_test.py")]
    # unittest would pass over these in silence, and call the rest a success.
    needs_pytest = any(_BARE_TEST.search(tests[path]) or path not in cases for path in collected)
    if collected and (needs_pytest or _has_pytest(root, runner)):
        missed = any(path not in collected for path in cases)
        yield _PYTEST + (" -o 'python_files=test*.py *_test.py'" if missed else "")
    elif cases:
        searches = dict.fromkeys(_discovery(root, path) for path in cases)
        yield " && ".join(searches)


def _has_pytest(root: Path, given: Runner | None) -> bool:
    probe = "import importlib.util as u, sys; sys.exit(not u.find_spec('pytest'))"
    # The interpreter may have come with the project, so it gets no more trust than a check does.
    sandbox = None if given else choose_sandbox(load_settings(root).policy, root)
    with nullcontext(given) if given else Runner(root, root, sandbox=sandbox) as runner:
        return runner.run(f"python -c {shlex.quote(probe)}", timeout=60).exit_code == 0


def _discovery(root: Path, test: PurePosixPath) -> str:
    """unittest searches only packages, so it must start in the first folder that is not one."""
    start = next((up for up in test.parents if not (root / up / "__init__.py").exists()), None)
    options = ["-s", str(start)] if start and start.parts else []
    if not test.match("test*.py"):
        options += ["-p", "*_test.py"]
    return shlex.join(["python", "-m", "unittest", *(["discover", *options] if options else [])])


def _cargo(root: Path, files: list[PurePosixPath]) -> Iterator[str]:
    manifest = read_text(root / "Cargo.toml")
    sources = (path for path in files if path.suffix == ".rs")
    if manifest and any(_RUST_TEST.search(read_text(root / path)) for path in sources):
        yield "cargo test --workspace" if "[workspace" in manifest else "cargo test"


def _npm(root: Path, files: list[PurePosixPath]) -> Iterator[str]:
    if _has_test_script(root / "package.json"):
        yield "npm test"
    elif '"workspaces"' in read_text(root / "package.json") and any(
        _has_test_script(root / path) for path in files if path.name == "package.json"
    ):
        yield "npm test --workspaces --if-present"


def _has_test_script(manifest: Path) -> bool:
    script = npm_script(read_text(manifest), "test")
    return bool(script.strip()) and "no test specified" not in script


def _go(root: Path, files: list[PurePosixPath]) -> Iterator[str]:
    if (root / "go.mod").exists() and any(path.match("*_test.go") for path in files):
        yield "go test ./..."


def _make(root: Path, files: list[PurePosixPath]) -> Iterator[str]:
    makefile = next(filter(None, (read_text(root / name) for name in MAKEFILES)), "")
    rules = re.findall(r"^([^\s:=#][^:=#\n]*):(?!:?=)", makefile, re.MULTILINE)
    targets = " ".join(rules).split()
    yield from (f"make {target}" for target in ("test", "check") if target in targets)


def read_text(path: Path) -> str:
    """The text of a file, which is empty if the file cannot be read."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
