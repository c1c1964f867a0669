"""Checks of the programs that korg runs: git and bubblewrap."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from korg.doctor.findings import Finding, State, broken, ok, warning
from korg.errors import KorgError
from korg.runtime.commands import Runner
from korg.settings import Policy
from korg.text import one_line
from korg.workspace.git import Repository

_SECONDS = 30
_INSTALL_SANDBOX = "Install bubblewrap, and check that this system allows user namespaces."


def git() -> Finding:
    mend = "Install git: runs, checks and bisect need it."
    if (program := shutil.which("git")) is None:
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


def sandbox(policy: Policy) -> Finding:
    if policy.sandbox == "off":
        mend = 'Set `sandbox = "auto"` under [policy].'
        return warning("It is switched off, so the commands of a run are unconfined.", mend)
    state: State = "broken" if policy.sandbox == "require" else "warning"
    then = "Runs are refused." if state == "broken" else "The commands of a run are unconfined."
    if shutil.which("bwrap") is None:
        return Finding(state, f"bubblewrap is not installed. {then}", _INSTALL_SANDBOX)
    try:
        flaw = _trial()
    except KorgError as error:
        return Finding(state, f"{error.message} {then}", error.hint)
    if flaw:
        mend = f"Check that {shutil.which('bwrap')} is the real bubblewrap, or install it again."
        return broken(f"A confined command {flaw}.", mend)
    return ok("A confined command ran, and could not write outside its folder.")


def _trial() -> str | None:
    """Confine a command as a run does, in a scratch folder. Returns what went wrong."""
    with tempfile.TemporaryDirectory(prefix="korg-") as scratch:
        folder, outside = Path(scratch, "project"), Path(scratch, "outside")
        folder.mkdir()
        with Runner(folder, folder, sandbox="bubblewrap") as runner:
            ran = runner.run(f"touch {shlex.quote(str(outside))}; touch inside", _SECONDS)
        if not (folder / "inside").exists():
            return f"could not write in its own folder: {one_line(ran.output.strip(), 200)}"
        return "wrote outside its folder" if outside.exists() else None
