"""Verify a project's own ledger, while writers go on."""

from dataclasses import replace
from pathlib import Path

from korg.errors import KorgError
from korg.history.project import Project
from korg.ledger.anchors import distinct, load_anchors
from korg.ledger.canonical import Json
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.verify import Options, Verdict, verify_ledger


def anchors_path(project: Project) -> Path:
    return project.path / "anchors.jsonl"


def stored_anchors(path: Path) -> tuple[list[Json], str | None]:
    """The anchors, or why they cannot be read."""
    try:
        return load_anchors(path), None
    except KorgError as error:
        return [], f"the store's anchors are unreadable: {error.message}"


def verify_project(project: Project, options: Options | None = None) -> Verdict:
    """Verifies the ledger, its head and its anchors. This machine's key counts as confirmed."""
    given = options or Options()
    local = SigningKey.load(key_path()).public if key_path().exists() else None
    # Read before the extent, so that no anchor names an event past it.
    stored, damage = stored_anchors(anchors_path(project))
    anchors = distinct([*given.anchors, *stored])
    size, head = project.ledger.extent()
    options = replace(given, hmac_key=None, local_pubkey=local, anchors=anchors)
    verdict = verify_ledger(project.ledger.path, size, head, options)
    if damage:
        verdict.fail("anchors", damage)
    if stored and not given.anchors:
        verdict.notes.append(
            "These anchors come from the store, so whoever rewrites it can delete them. "
            "Check a copy kept elsewhere with --anchors."
        )
    return verdict
