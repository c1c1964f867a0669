"""Runs of lines in which nothing is wrong or special, found without the rest of the file.

This is the fast path, and it never reports a problem. Whatever it leaves out goes through the
checks one event at a time, and so does a stretch that does not fit what came before it.
"""

from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

from orjson import dumps

from korg.ledger.canonical import (
    SORTED_AND_SAFE,
    ZERO_HASH,
    canonical,
    entry_hash,
    needs_no_escapes,
)
from korg.ledger.events import LEDGER_CREATED, SIGNER_CHANGED
from korg.ledger.keys import signature_holds
from korg.ledger.parsing import REFUSED, decode, is_flawless

_HASH_BYTES = len(f',"entry_hash":"{ZERO_HASH}"')
_SIG_BYTES = len(',"event_sig":""')
_ANNOUNCEMENTS = (LEDGER_CREATED, SIGNER_CHANGED)
_ABSENT = object()


@dataclass(frozen=True)
class StretchRules:
    hmac_key: bytes | None
    pins: tuple[str, ...]
    # The events that an anchor, the head or a given tip names. They are in no stretch.
    named_seqs: frozenset[int]
    named_hash: str | None


@dataclass(slots=True)
class Stretch:
    """Intact events with consecutive seqs, each chained to the one before.

    They name one signer or none, and hold every signature that is due.
    """

    # Where its lines begin and end in the file, and their numbers.
    start: int
    end: int
    first_line: int
    last_line: int
    first_seq: int
    last_seq: int
    prev_hash: str
    last_hash: str
    signer: str | None
    # How many have an `event_sig`.
    signed: int = 0
    # Each seq whose cause is before the stretch, and that cause.
    causes: list[tuple[int, int]] = field(default_factory=list)
    # Each session's first `session_prev_hash`, where it has one, and its last hash.
    session_links: dict[str, str] = field(default_factory=dict)
    session_tips: dict[str, str] = field(default_factory=dict)

    @property
    def seqs(self) -> range:
        return range(self.first_seq, self.last_seq + 1)


def find_stretches(chunk: bytes, offset: int, rules: StretchRules) -> tuple[list[Stretch], int]:
    """The stretches among the whole lines of `chunk`, and the number of its newlines.

    `chunk` is a file's bytes from `offset`. Its first line, which may be cut, is left out, and is
    number 0.
    """
    lines = BytesIO(chunk).readlines()
    if lines and not lines[-1].endswith(b"\n"):
        lines.pop()
    return _stretches(lines[1:], offset + len(lines[0]), rules) if lines else [], len(lines)


def _stretches(lines: list[bytes], end: int, rules: StretchRules) -> list[Stretch]:
    # One loop with few calls: it is nearly all the time that a long ledger takes.
    hmac_key, pins = rules.hmac_key, rules.pins
    named_seqs, named_hash = rules.named_seqs, rules.named_hash
    found: list[Stretch] = []
    current: Stretch | None = None
    for number, line in enumerate(lines, 1):
        end += len(line)
        if line.isspace():
            continue
        # A line that is passed over ends the stretch.
        stretch, current = current, None
        try:
            event: Any = decode(line)
            stored, sig = event.pop("entry_hash"), event.pop("event_sig", _ABSENT)
            seq, prev_hash = event["seq_id"], event["prev_hash"]
            compact = dumps(event, option=SORTED_AND_SAFE)
        except (*REFUSED, KeyError):
            continue
        if sig is _ABSENT:
            flawless = is_flawless(line, compact, 1, _HASH_BYTES + 1)
        else:
            flawless = type(sig) is str and is_flawless(
                line, compact, 2, _HASH_BYTES + _SIG_BYTES + len(sig) + 1
            )
        if not flawless or type(seq) is not int or seq in named_seqs or stored == named_hash:
            continue
        hashed = compact if needs_no_escapes(compact) else canonical(event)
        if entry_hash(hashed, hmac_key) != stored:
            continue

        body, metadata, named = event.get("event"), event.get("metadata"), event.get("signer")
        if (body if type(body) is dict else event).get("event_type") in _ANNOUNCEMENTS:
            continue
        cause, inner_cause, session = event.get("triggered_by"), None, None
        if type(metadata) is dict:
            inner_cause, tags = metadata.get("triggered_by"), metadata.get("tags")
            session = tags.get("session") if type(tags) is dict else None
        if cause is not None and not (type(cause) is int and cause < seq):
            continue
        if inner_cause is not None and not (type(inner_cause) is int and inner_cause < seq):
            continue
        if named is not None or pins:
            signer = pins[0] if named is None else named
            if pins.count(signer) < len(pins) or not signature_holds(signer, sig, hashed):
                continue

        if not (
            stretch
            and prev_hash == stretch.last_hash
            and seq == stretch.last_seq + 1
            and named == stretch.signer
        ):
            if type(prev_hash) is not str or prev_hash == ZERO_HASH:
                continue
            stretch = Stretch(end - len(line), 0, number, 0, seq, 0, prev_hash, "", named)
        if type(session) is str:
            link = event.get("session_prev_hash", _ABSENT)
            if link is not _ABSENT:
                tip = stretch.session_tips.get(session)
                if tip is None and type(link) is str:
                    stretch.session_links[session] = link
                elif tip is None or link != tip:
                    continue
            stretch.session_tips[session] = stored
        if cause is not None and cause < stretch.first_seq:
            stretch.causes.append((seq, cause))
        if inner_cause is not None and inner_cause < stretch.first_seq:
            stretch.causes.append((seq, inner_cause))
        if sig is not _ABSENT:
            stretch.signed += 1
        if not stretch.end:
            found.append(stretch)
        stretch.end, stretch.last_line, stretch.last_seq = end, number, seq
        stretch.last_hash, current = stored, stretch
    return found
