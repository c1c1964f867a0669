"""Checks the signing key, and who signed the ledger."""

import shlex
import stat

from korg.doctor.findings import Finding, broken, ok
from korg.history.events import SignerChanged
from korg.history.project import Project
from korg.history.proof import accept_hint
from korg.ledger.keys import SigningKey, key_path, own_keys
from korg.ledger.untrusted import as_hex


def key_file(project: Project | None) -> Finding:
    path = key_path()
    if not path.exists():
        if project and (foreign := _foreign_keys(project)):
            mend = f"Restore it from a backup. {accept_hint(foreign)}"
            return broken(f"The signing key {path} is missing.", mend)
        return ok("There is none yet; korg makes one on first use.")
    SigningKey.load(path)
    if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
        mend = f"Run `chmod 600 {shlex.quote(str(path))}`."
        return broken(f"{path} is open to other users (mode {mode:o}).", mend)
    return ok(f"{path} is yours alone.")


def signer(project: Project) -> Finding | None:
    if project.pulled or not (key_path().exists() and project.ledger.last()):
        return None
    if foreign := _foreign_keys(project):
        detail = f"Another key ({foreign[0][:16]}…), which you have not accepted, signed events."
        return broken(detail, accept_hint(foreign))
    return ok("Only your own keys signed the events.")


def _foreign_keys(project: Project) -> list[str]:
    """The signers that are not the user's. The index finds them in a ledger of any length."""
    ledger = project.ledger
    if project.pulled or not (tip := ledger.last()):
        return []
    changes = list(ledger.find(type=SignerChanged.TYPE))
    before = [ledger.event(max(change.seq - 1, 1)) for change in changes]
    signers = {event.signer for event in (ledger.event(1), *before, *changes, tip)}
    return sorted(filter(None, map(as_hex, signers - own_keys(project.home).keys())))
