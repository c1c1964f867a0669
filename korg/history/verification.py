"""Verify a project's own ledger, while writers go on."""

from dataclasses import replace

from korg.history.projects import Project
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.verify import Options, Verdict, verify_ledger


def verify_project(project: Project, options: Options | None = None) -> Verdict:
    """This machine's key counts as a confirmed signer. korg's own chains have no HMAC key."""
    local = SigningKey.load(key_path()).public if key_path().exists() else None
    options = replace(options or Options(), hmac_key=None, local_pubkey=local)
    size, head = project.ledger.extent()
    return verify_ledger(project.ledger.path, size, head, options)
