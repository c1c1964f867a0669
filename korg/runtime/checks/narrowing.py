"""Splits a failing pytest or unittest command into one command for each failing test file."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from korg.runtime.checks.tests import is_test

# unittest can only select, so each passing module that is to run must be named.
MAX_PASSING_MODULES = 20

_MODULE = r"\S*python[\d.]*(?: -[A-Za-z]+)* -m "
_ARGUMENTS = r"(?: [^|&;<>#`$\n]*)?"
_PYTEST = re.compile(rf"(?:{_MODULE}|\S*/)?pytest{_ARGUMENTS}")
_UNITTEST = re.compile(rf"{_MODULE}unittest(?!.* -k){_ARGUMENTS}")


def checks_by_file(command: str, failing: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """For each test file with failures, `command` without the others. Empty if it cannot be had.

    Tests that pass stay in, so that a package cannot pass by breaking them.
    """
    command = command.strip()
    if " -- " in command:
        return {}
    if _PYTEST.fullmatch(command):
        options = _deselecting(failing, files)
    elif _UNITTEST.fullmatch(command):
        options = _selecting(failing, files)
    else:
        return {}
    return {path: f"{command} {shlex.join(words)}" for path, words in sorted(options.items())}


def _deselecting(failing: Sequence[str], files: Sequence[str]) -> dict[str, list[str]]:
    paths = sorted({test.partition("::")[0] for test in failing})
    if not set(paths) <= set(files):
        return {}
    return {path: [f"--deselect={other}::" for other in paths if other != path] for path in paths}


def _selecting(failing: Sequence[str], files: Sequence[str]) -> dict[str, list[str]]:
    tests = [path for path in files if path.endswith(".py") and is_test(path)]
    by_name = defaultdict(list)
    for path in tests:
        by_name[PurePosixPath(path).stem].append(path)
    modules = {}
    for module in {test.rsplit(".", 2)[0] for test in failing}:
        ending = f"/{module.replace('.', '/')}.py"
        fitting = [p for p in by_name[module.rpartition(".")[2]] if f"/{p}".endswith(ending)]
        if len(fitting) != 1:
            return {}
        modules[fitting[0]] = module
    passing = [
        f"*{name}.*"
        for name in sorted(by_name)
        if "test" in name and not any(f"{name}." in test for test in failing)
    ][:MAX_PASSING_MODULES]
    return {
        path: [word for pattern in (f"{module}.*", *passing) for word in ("-k", pattern)]
        for path, module in modules.items()
    }
