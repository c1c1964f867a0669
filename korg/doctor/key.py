"""Checks of the signing key."""

import shlex
import stat
from collections.abc import Iterator

from korg.doctor.findings import Result
from korg.history.project.projects import Project
from korg.ledger.keys import SigningKey, key_path

_RESTORE = (
    "Restore the old key from a backup. Or go on: the next recorded step notes the change of "
    "signer, and whoever pinned the old key needs the new one (`korg seal key`)."
)


def file(project: Project | None) -> Iterator[Result]:
    path = key_path()
    if not path.exists():
        if project and not project.pulled and project.ledger.last():
            yield Result("broken", f"The signing key {path} is missing.", _RESTORE)
        else:
            yield Result("ok", "There is none yet; korg makes one on first use.")
        return
    SigningKey.load(path)
    if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
        mend = f"Run `chmod 600 {shlex.quote(str(path))}`."
        yield Result("broken", f"{path} is open to other users (mode {mode:o}).", mend)
    else:
        yield Result("ok", f"{path} is yours alone.")


def signer(project: Project) -> Iterator[Result]:
    if not project.pulled and key_path().exists() and (tip := project.ledger.last()):
        if SigningKey.load(key_path()).public == tip.signer:
            yield Result("ok", "It signed the latest event.")
        else:
            detail = f"Another key ({str(tip.signer)[:16]}…) signed the latest event."
            yield Result("broken", detail, _RESTORE)
