"""Verify a project's own ledger, while writers go on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from korg.errors import KorgError
from korg.history.project import Project
from korg.ledger.anchors import distinct, load_anchors
from korg.ledger.canonical import Json
from korg.ledger.keys import own_keys
from korg.ledger.verify import Options, Signer, Verdict, verify_ledger


def anchors_path(project: Project) -> Path:
    return project.path / "anchors.jsonl"


def stored_anchors(path: Path) -> tuple[list[Json], str | None]:
    """The anchors, or why they cannot be read."""
    try:
        return load_anchors(path), None
    except KorgError as error:
        return [], f"the store's anchors are unreadable: {error.message}"


def check_signers(signers: Sequence[Signer], options: Options, verdict: Verdict) -> None:
    """Fails each part of a project's own ledger that no key of the user's signed.

    Anyone who can write to the store can make a sound chain under a key of their own, or none.
    """
    verdict.ran("signers")
    if verdict.valid and verdict.event_count and not (signers and signers[0].seq_first == 1):
        verdict.fail("signers", "seq 1: no key signed it")
    foreign = [signer for signer in signers if not options.confirms(signer.pubkey)]
    # Accepting a key mends no other damage.
    if foreign and verdict.valid:
        verdict.hint = accept_hint(signer.pubkey for signer in foreign)
    for signer in foreign:
        verdict.fail(
            "signers",
            f"seq {signer.seq_first} to {signer.seq_last}: signed by {signer.pubkey}, "
            "which is neither this machine's key nor one that you accepted",
        )


def accept_hint(pubkeys: Iterable[str]) -> str:
    flags = " ".join(f"--accept {pubkey}" for pubkey in dict.fromkeys(pubkeys))
    return (
        "If you moved from another machine or lost your key, accept the old one with "
        f"`korg seal key {flags}`. Otherwise someone else rewrote this history."
    )


def verify_project(project: Project, options: Options | None = None) -> Verdict:
    """Verifies the ledger, its head, its anchors, and that the user's own keys signed it."""
    given = options or Options()
    # Read before the extent, so that no anchor names an event past it.
    stored, damage = stored_anchors(anchors_path(project))
    anchors = distinct([*given.anchors, *stored])
    size, head = project.ledger.extent()
    options = replace(given, hmac_key=None, own_keys=own_keys(project.home), anchors=anchors)
    verdict = verify_ledger(project.ledger.path, size, head, options)
    if not project.pulled:
        check_signers(verdict.signers, options, verdict)
    if damage:
        verdict.fail("anchors", damage)
    if stored and not given.anchors:
        verdict.notes.append(
            "These anchors come from the store, so whoever rewrites it can delete them. "
            "Check a copy kept elsewhere with --anchors."
        )
    return verdict
