"""Runs of lines in which nothing is wrong or special, found without the rest of the file.

This is the fast path, and it never reports a problem. Whatever it leaves out goes through the
checks one event at a time, and so does a stretch that does not fit what came before it.

A file's chunks are dealt out in turn to this process and to children. A child is a fresh
interpreter, never a fork, so it inherits no lock and callers may have threads. It reads the
caller's own descriptor. It ends at its next write once nobody reads its pipe, which also keeps it
from running far ahead.
"""

import fcntl
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

from orjson import dumps

import korg
from korg.errors import KorgError
from korg.ledger.canonical import (
    SORTED_AND_SAFE,
    ZERO_HASH,
    canonical,
    entry_hash,
    needs_no_escapes,
)
from korg.ledger.events import LEDGER_CREATED, SIGNER_CHANGED
from korg.ledger.keys import signature_holds
from korg.ledger.reading import REFUSED, decode, is_flawless

_HASH_BYTES = len(f',"entry_hash":"{ZERO_HASH}"')
_SIG_BYTES = len(',"event_sig":""')
_ANNOUNCEMENTS = (LEDGER_CREATED, SIGNER_CHANGED)
_ABSENT = object()
CHUNK_BYTES = 2**20
# Less than this is checked before a child has started.
SHARE_BYTES = 4 * 2**20
# With one more, the memory of all together could pass 150 MB.
MAX_PROCESSES = 3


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


Found = tuple[list[Stretch], int]


@dataclass(frozen=True)
class Share:
    fd: int
    size: int
    offsets: range
    chunk_bytes: int
    rules: StretchRules

    def scan(self) -> Iterator[Found]:
        for offset in self.offsets:
            chunk = os.pread(self.fd, min(self.chunk_bytes, self.size - offset), offset)
            yield find_stretches(chunk, offset, self.rules)


@contextmanager
def scanning(fd: int, size: int, rules: StretchRules) -> Iterator[Iterator[Stretch]]:
    """The stretches within the first `size` bytes, in order. No child outlives the block."""
    offsets = range(0, size, CHUNK_BYTES)
    processes = max(min(cores(), MAX_PROCESSES, size // SHARE_BYTES), 1)
    with ExitStack() as stack:
        # In a program whose stdin is closed, `fd` may be a number that a child needs for a pipe.
        stack.callback(os.close, fd := fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3))
        own, *others = (
            Share(fd, size, offsets[n::processes], CHUNK_BYTES, rules) for n in range(processes)
        )
        scans = [own.scan(), *(stack.enter_context(_child(share)) for share in others)]
        yield _numbered(next(scan) for _, scan in zip(offsets, cycle(scans)))


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _numbered(chunks: Iterator[Found]) -> Iterator[Stretch]:
    number = 1
    for stretches, newlines in chunks:
        for stretch in stretches:
            stretch.first_line += number
            stretch.last_line += number
            yield stretch
        number += newlines


@contextmanager
def _child(share: Share) -> Iterator[Iterator[Found]]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[share.fd],
        env=os.environ | {"PYTHONPATH": _import_path()},
    )
    with process:
        try:
            assert process.stdin
            # One that has died already is found out when its answer is due.
            with suppress(BrokenPipeError), process.stdin:
                pickle.dump(share, process.stdin)
            yield _answers(process)
        finally:
            process.kill()
            process.wait()


def _import_path() -> str:
    """The PYTHONPATH for a child. A program may have found korg on a path of its own making.

    Relative entries are left out: by now they may lead into the folder that is being verified.
    """
    entries = [entry for entry in map(str, sys.path) if os.path.isabs(entry)]
    own = str(Path(korg.__file__).parents[1])
    return os.pathsep.join(entries if own in entries else [own, *entries])


def _answers(process: "subprocess.Popen[bytes]") -> Iterator[Found]:
    assert process.stdout
    try:
        while True:
            yield pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise KorgError(
            "A process that was checking part of the file stopped, so there is no verdict.",
            "Run it again. If that repeats, check the free memory and that the file can be read.",
        ) from None


def serve() -> None:
    for found in pickle.load(sys.stdin.buffer).scan():
        pickle.dump(found, sys.stdout.buffer)
        sys.stdout.buffer.flush()
