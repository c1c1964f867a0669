"""Hashes kept outside the chain. Only they can show that its last events were cut off."""

from collections.abc import Iterable, Iterator

from korg.ledger.head import Head
from korg.ledger.verify.chain import Link
from korg.ledger.verify.fields import payload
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
    return payload(link.event).get("event_type") == "LedgerCreated" and bool(
        link.event.get("signer")
    )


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
