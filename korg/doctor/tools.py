"""Checks of git, and of the project's repository."""

import shutil
import subprocess
import sys
from pathlib import Path

from korg.doctor.findings import Finding, broken, ok
from korg.text import one_line
from korg.workspace.git import Repository, has_git


def git() -> Finding:
    how = " with `xcode-select --install`" if sys.platform == "darwin" else ""
    mend = f"Install git{how}: runs, checks and bisect need it."
    if (program := shutil.which("git")) is None or not has_git():
        return broken("There is no git on PATH.", mend)
    done = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        return broken(f"{program} fails: {one_line(done.stderr.strip(), 200)}.", mend)
    return ok(f"{program} is {done.stdout.strip()}.")


def git_index(root: Path) -> Finding | None:
    if (repository := Repository.around(root)) is None:
        return None
    index = repository.own / "index"
    if repository.tracked() is None:
        return broken(
            f"{index} cannot be read, so snapshots miss tracked files that an ignore rule matches.",
            "Move it away and run `git reset`, which builds it again with nothing staged.",
        )
    return ok("The repository's index can be read.")
