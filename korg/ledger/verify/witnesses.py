"""Checks events against hashes kept outside the chain: a tip, the signed head and anchors.

Only those can show that the last events were cut off. Nothing here uses the network.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from korg.ledger.anchors import GIT_TIP, RFC3161
from korg.ledger.canonical import Json
from korg.ledger.head import Head
from korg.ledger.untrusted import as_hex, as_integer, as_object, as_text, payload
from korg.ledger.verify.chain import Link
from korg.ledger.verify.verdict import Verdict
from korg.text import one_line


def check_tip(links: Iterable[Link], tip: str, verdict: Verdict) -> Iterator[Link]:
    verdict.ran("tip")
    found = None
    for link in links:
        if link.stored_hash == tip:
            found = link.name
        yield link
    if verdict.tip == tip:
        verdict.end_proven_by = "tip"
    elif found:
        verdict.fail("tip", f"{found}: has the given tip's hash, but more events follow it")
    else:
        verdict.fail("tip", "no event has the given tip's hash (events were cut off or rewritten)")


def check_head(
    links: Iterable[Link], head: Head | ValueError | None, verdict: Verdict
) -> Iterator[Link]:
    verdict.ran("head")
    first = named = last = None
    for last in links:
        first = first or last
        if isinstance(head, Head) and last.seq == head.seq:
            named = last
        yield last
    if first and first.intact and not _opens_ledger(first):
        verdict.fail("head", f"{first.name}: is not a signed LedgerCreated event")
    if isinstance(head, ValueError):
        verdict.fail("head", f"the signed head is unreadable ({one_line(str(head), 80)})")
    elif head is None:
        # The first head is written after the first event, so a crash can come between them.
        if verdict.event_count > 1:
            verdict.fail("head", "the signed head is missing")
    elif error := _head_error(head, first, named):
        verdict.fail("head", error)
    elif named is last:
        verdict.end_proven_by = "head"
    else:
        verdict.notes.append(f"The signed head names seq {head.seq}; later events follow it.")


def _opens_ledger(link: Link) -> bool:
    is_signed = bool(link.event.get("signer"))
    return is_signed and payload(link.event).get("event_type") == "LedgerCreated"


def _head_error(head: Head, first: Link | None, named: Link | None) -> str | None:
    if first and first.intact and payload(first.event).get("ledger_id") != head.ledger_id:
        return "the signed head belongs to another ledger"
    if named is None:
        return f"seq {head.seq}: the signed head names it, but it is missing (events were cut off)"
    if named.stored_hash != head.entry_hash:
        return f"{named.name}: entry_hash differs from the signed head (the ledger was rewritten)"
    if not head.signed_by(named.event.get("signer")):
        return f"{named.name}: the head is not signed by this event's signer"
    return None


def check_anchors(
    links: Iterable[Link], anchors: Sequence[object], root_files: Sequence[bytes], verdict: Verdict
) -> Iterator[Link]:
    verdict.ran("anchors")
    awaited: dict[int, list[Json]] = defaultdict(list)
    stamps = []
    for number, anchor in enumerate(map(as_object, anchors), 1):
        finding = _finding(anchor)
        if finding["seq_id"] is None or finding["entry_hash"] is None:
            verdict.fail("anchors", f"anchor {number}: needs a seq_id and an entry_hash")
            continue
        verdict.anchors.append(finding)
        awaited[finding["seq_id"]].append(finding)
        if finding["kind"] == RFC3161:
            stamps.append((finding, as_object(anchor.get("anchor_proof")).get("token")))
    if stamps or root_files:
        _check_stamps(stamps, root_files, verdict)
    findings: list[Json] = []
    for link in links:
        findings = [] if link.seq is None else awaited.pop(link.seq, [])
        for finding in findings:
            finding["matches"] = finding["entry_hash"] == link.stored_hash
        if not all(finding["matches"] for finding in findings):
            verdict.fail("anchors", f"{link.name}: entry_hash differs from its anchor")
        yield link
    for seq in awaited:
        verdict.fail("anchors", cut_off(seq))
    if findings:
        verdict.end_proven_by = "anchor"
    if any(finding["kind"] == GIT_TIP for finding in verdict.anchors):
        verdict.notes.append(
            "Whether a commit really publishes its anchor's hash is not checked; "
            "`korg seal resolve` does that."
        )


def cut_off(seq: int) -> str:
    return f"seq {seq}: is anchored but missing (events were cut off)"


def _finding(anchor: Json) -> Json:
    kind, proof = as_text(anchor.get("anchor_kind")), as_object(anchor.get("anchor_proof"))
    finding = {
        "seq_id": as_integer(anchor.get("seq_id")),
        "entry_hash": as_hex(anchor.get("entry_hash")),
        "kind": kind,
        "matches": False,
    }
    if kind == GIT_TIP:
        return finding | {key: as_text(proof.get(key)) for key in ("repo", "commit")}
    if kind == RFC3161:
        return finding | {"stated_time": None, "trusted_time": None, "authority": None}
    return finding


def _check_stamps(
    stamps: list[tuple[Json, object]], root_files: Sequence[bytes], verdict: Verdict
) -> None:
    # Slow to import, and most files have no time stamp.
    from korg.ledger.anchors import BadToken, Token, load_roots

    roots = load_roots(root_files)
    if not stamps:
        # Otherwise, dropping the time stamps would be a way to pass.
        verdict.fail("anchors", "roots are given, but no anchor holds a time stamp")
    for finding, text in stamps:
        try:
            token = Token.from_text(text)
            token.require_hash(finding["entry_hash"])
            finding["stated_time"] = f"{token.time:%Y-%m-%dT%H:%M:%SZ}"
            if roots:
                finding["authority"] = token.authority_under(roots)
                finding["trusted_time"] = finding["stated_time"]
        except BadToken as flaw:
            verdict.fail("anchors", f"seq {finding['seq_id']}: the time stamp {flaw}")
