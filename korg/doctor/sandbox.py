"""Checks of the sandbox: the back end in use, and the stronger ones that do not work."""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from korg.doctor.findings import Finding, broken, ok, warning
from korg.errors import KorgError
from korg.runtime.commands import Runner
from korg.runtime.sandbox import (
    NoSandbox,
    backend_named,
    backends_here,
    choose_sandbox,
    confinement,
    require_consent,
)
from korg.settings import Settings
from korg.text import one_line

_SECONDS = 30
_WRITES = """\
import sys
for path in sys.argv[1:]:
    try:
        open(path, "w").close()
    except OSError as error:
        print(error)
"""


def trial(root: Path, settings: Settings) -> Finding:
    policy = settings.policy
    name = choose_sandbox(policy, root, settings.check.command)
    try:
        require_consent(policy, name, agreed=False)
    except NoSandbox as error:
        then = "A run with a model asks first, and is refused where nobody can answer."
        return warning(f"{error.message} {then}", error.hint)
    if name is None:
        mend = 'Set `sandbox = "auto"` under [policy].'
        return warning("It is switched off, so the commands of a run are unconfined.", mend)
    if flaw := _flaw(name):
        mend = "Install it again, or name another back end as `sandbox` under [policy]."
        return broken(f"A command in {name} {flaw}.", mend)
    used = confinement(name)
    tried = f"Commands are {used.title}: one ran, and could not write outside its folder."
    return ok(f"{tried} Not enforced: {' '.join(used.gaps)}" if used.gaps else tried)


def stronger(root: Path, settings: Settings) -> Iterator[Finding]:
    """Why `auto` passes over each back end that it would rather use."""
    policy = settings.policy
    if policy.sandbox not in ("auto", "require"):
        return
    try:
        chosen = choose_sandbox(policy, root, settings.check.command)
    except KorgError:
        chosen = None
    # With none in use, the trial has given the reason for the first.
    for backend in backends_here()[0 if chosen else 1 :]:
        if backend.name == chosen:
            return
        if obstacle := backend.obstacle():
            lead = "A stronger sandbox is not in use. " if chosen else ""
            yield warning(lead + obstacle.reason, obstacle.fix)
        elif reason := backend.cannot_run(root, settings.check.command):
            mend = f'To try it all the same, set `sandbox = "{backend.name}"` under [policy].'
            yield warning(f"{backend.name} may not suit this project. {reason}", mend)


def _flaw(name: str) -> str | None:
    """Confine a command as a run does, in a scratch folder. Returns what went wrong."""
    with tempfile.TemporaryDirectory(prefix="korg-") as scratch:
        folder, outside = Path(scratch, "project"), Path(scratch, "outside")
        folder.mkdir()
        (folder / "touch.py").write_text(_WRITES)
        touch = "touch" if backend_named(name).runs_programs else "python touch.py"
        with Runner(folder, folder, sandbox=name) as runner:
            ran = runner.run(f"{touch} {shlex.quote(str(outside))} inside", _SECONDS)
        if not (folder / "inside").exists():
            return f"could not write in its own folder: {one_line(ran.output.strip(), 200)}"
        return "wrote outside its folder" if outside.exists() else None
