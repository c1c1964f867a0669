"""A certificate's attestation, against what its events and blobs give."""

import hashlib

from korg.ledger.canonical import Json, canonical
from korg.ledger.certificates.attestation import VERSION, attest
from korg.ledger.certificates.change import attested_paths, change_flaw, label
from korg.ledger.certificates.paths import path_of
from korg.ledger.untrusted import as_integer, as_object
from korg.ledger.verify.verdict import Verdict
from korg.text import some


def check_attestation(envelope: Json, events: list[Json], verdict: Verdict) -> None:
    """`verdict.attestation` is set only to one that was recomputed and matches."""
    if "attestation" not in envelope or not verdict.checks["chain"]:
        return
    stated, blobs = as_object(envelope["attestation"]), envelope.get("blobs", {})
    version = as_integer(stated.get("version"))
    if version and version > VERSION:
        verdict.notes.append(
            f"Not checked: the attestation, as version {version} needs a newer korg."
        )
        return
    verdict.ran("attestation")
    if not (isinstance(blobs, dict) and all(_holds(*blob) for blob in blobs.items())):
        verdict.fail("attestation", "blobs: a text does not match its hash")
        return
    found = attest(events, blobs)
    # Compared as bytes, where true and 1.0 differ from 1.
    differing = sorted(
        key
        for key in found.keys() | stated.keys()
        if key not in found or canonical(found[key]) != canonical(stated.get(key))
    )
    if differing:
        verdict.fail("attestation", f"attestation does not match the events: {some(differing)}")
    else:
        verdict.attestation = found


def _holds(sha256: str, text: object) -> bool:
    return (
        isinstance(text, str)
        and hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest() == sha256
    )


def check_change(envelope: Json, verdict: Verdict) -> None:
    """Recompute each label. `verdict.change` is set only if all of them hold."""
    if "change" not in envelope:
        return
    change = as_object(envelope["change"])
    if flaw := change_flaw(change):
        verdict.fail("attestation", f"change: {flaw}")
        return
    if verdict.attestation is None or not verdict.checks.get("attestation"):
        verdict.fail("attestation", "change: no valid attestation bears out its labels")
        return
    attested = attested_paths(verdict.attestation, path_of(change["folder"]))
    for file in change["files"]:
        path = path_of(file["path"])
        if file["by"] != (found := label(file, attested.get(path))):
            problem = f'{path} is labelled "{file["by"]}", but the events say "{found}"'
            verdict.fail("attestation", f"change: {problem}")
    if verdict.checks["attestation"]:
        verdict.change = change
