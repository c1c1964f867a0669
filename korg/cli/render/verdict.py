"""Prints a verdict: its problems, signers and anchors, and the state of the store."""

from rich.filesize import decimal

from korg.cli.output import out
from korg.cli.render.certificate import show_against, show_certificate
from korg.cli.render.words import show_fact
from korg.ledger.anchors import GIT_TIP, RFC3161
from korg.ledger.canonical import Json
from korg.ledger.verify import Signer, Verdict
from korg.text import count, one_line

ERRORS_SHOWN = 8

_WITNESSES = {
    "tip": "the given tip",
    "anchor": "an anchor",
    "head": "the signed head",
    "seal": "the seal",
    "signature": "the signed tip",
}
_SIGNED = {"events": "signed", "seal": "sealed", "signature": "signed the tip of"}
ANCHORS_SHOWN = 8


def show_verdict(verdict: Verdict) -> None:
    # Scripts match the first line and the problems, so their counts are plain digits.
    if verdict.valid:
        facts = f" — {verdict.event_count} events, hash-chain + DAG intact"
        out.show((f"✓ {verdict.kind} VALID", "bold green"), facts)
    else:
        facts = f" — {verdict.error_count} problem(s):"
        out.show((f"✗ {verdict.kind} INVALID", "bold red"), facts)
    for error in verdict.errors[:ERRORS_SHOWN]:
        out.print(f"    - {one_line(error)}")
    if verdict.error_count > ERRORS_SHOWN:
        out.print(f"    … and {verdict.error_count - ERRORS_SHOWN} more")
    signers = verdict.signers
    if not verdict.valid:
        # It is not said what each key signed, so the seal's line could repeat that of the events.
        signers = list({(s.pubkey, s.seq_first, s.seq_last): s for s in signers}.values())
    for signer in signers:
        _show_signer(signer, verdict.valid)
    if verdict.valid:
        if verdict.ssh_signer:
            _show_ssh_signer(**verdict.ssh_signer)
        show_fact("tip", str(verdict.tip))
        if verdict.end_proven_by:
            show_fact("end", f"matches {_WITNESSES[verdict.end_proven_by]}")
        else:
            show_fact("end", "", "unproven: later events could have been cut off; check with --tip")
    if verdict.store:
        _show_store(verdict.store)
    show_anchors(verdict)
    # The notes are the verifier's, so they must not stand among the signer's reports.
    for note in verdict.notes:
        show_fact("note", one_line(note))
    if verdict.hint:
        show_fact("hint", verdict.hint)
    show_certificate(verdict)
    show_against(verdict)


def _show_signer(signer: Signer, valid: bool) -> None:
    first, last = signer.seq_first, signer.seq_last
    seqs = f"seq {first}" if first == last else f"seq {first} to {last}"
    # In an invalid file, the range may span an event that this key never signed.
    verb = _SIGNED[signer.signed] if valid else "appears at"
    did = f"{verb} {'events' if first is None or last is None else seqs}"
    if signer.confirmed_by:
        show_fact("signer", f"{signer.pubkey} {did} ({signer.confirmed_by})")
    else:
        show_fact("signer", f"{signer.pubkey} {did}", " (unconfirmed: nobody pinned this key)")


def _show_ssh_signer(fingerprint: str, principal: str | None) -> None:
    if principal:
        show_fact("ssh", f"signed by {one_line(principal)} with {fingerprint} (an allowed signer)")
    else:
        show_fact("ssh", f"signed with {fingerprint}", " (unconfirmed: give --allowed-signers)")


def _show_store(store: Json) -> None:
    objects = f"{count(store['objects'], 'object')} of {count(store['snapshots'], 'snapshot')}"
    whole = f"{objects} and {count(store['blobs'], 'blob')} match their hashes"
    lost = f"; {store['lost']:,} missing or damaged" if store["lost"] else ""
    show_fact("store", f"{whole} ({decimal(store['bytes'])})", lost)
    if dropped := store["dropped_snapshots"]:
        show_fact("gone", f"{count(dropped, 'snapshot')} dropped by `korg gc`, which is no damage")
    if forgotten := store["forgotten"]:
        erased = count(forgotten, "file version or text", "file versions or texts")
        show_fact("gone", f"{erased} erased by `korg forget`, which is no damage")
    if withheld := store.get("withheld"):
        kept = count(withheld, "private part, file or blob", "private parts, files or blobs")
        show_fact("gone", f"{kept} withheld by the push, which is no damage")
    for remedy in store["mend"]:
        show_fact("mend", one_line(remedy))


def show_anchors(verdict: Verdict) -> None:
    # An anchor vouches for the events before it only through an intact chain.
    if not verdict.valid:
        return
    anchors = sorted(verdict.anchors, key=lambda anchor: anchor["seq_id"])
    if earlier := anchors[:-ANCHORS_SHOWN]:
        show_fact("anchor", f"{count(len(earlier), 'earlier anchor')}, which --json lists")
    for anchor in anchors[-ANCHORS_SHOWN:]:
        text, warning = _described(anchor)
        show_fact("anchor", one_line(f"seq {anchor['seq_id']} {text}", 300), warning)


def _described(anchor: Json) -> tuple[str, str]:
    if anchor["kind"] == RFC3161 and anchor["trusted_time"]:
        return f"existed by {anchor['trusted_time']} (trusted time from {anchor['authority']})", ""
    if anchor["kind"] == RFC3161:
        return f"is stamped {anchor['stated_time']}", " (time unchecked: give --tsa-root PEM)"
    if anchor["kind"] == GIT_TIP and anchor["repo"] and anchor["commit"]:
        named = f"matches, and names commit {anchor['commit'][:12]} of {anchor['repo']}"
        return named, " (commit unchecked)"
    return "matches", " (only the hash was compared)"
