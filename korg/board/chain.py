"""Runs the checks of `korg verify` on a growing ledger, in a thread, and each new line once."""

import hashlib
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from korg.board.priority import give_way
from korg.board.shapes.ledger import Chain
from korg.board.source import Source
from korg.errors import KorgError
from korg.history.project import Project
from korg.history.proof import anchors_path, check_signers, stored_anchors
from korg.ledger.canonical import Json
from korg.ledger.head import Head
from korg.ledger.index import Progress
from korg.ledger.keys import own_keys
from korg.ledger.reading import FileEntry, line_entry, read_lines
from korg.ledger.texts import Texts
from korg.ledger.verify import (
    Link,
    Options,
    Verdict,
    check_anchors,
    check_head,
    check_links,
    check_openings,
    cut_off,
)
from korg.text import one_line
from korg.workspace import disk

PROBLEMS_SHOWN = 20

_CHUNK_BYTES = 2**20
# An edit can hide behind an append, so a ledger that grew has its checked bytes read again. On a
# long ledger that is put off until it takes no more than this share of the time.
_AUDIT_SHARE = 0.05
_FREE_AUDIT_SECONDS = 0.01


@dataclass(frozen=True)
class LedgerStamp:
    """A ledger's files at one moment."""

    path: Path
    progress: Progress
    tip: int
    head_text: str
    head: Head | ValueError | None = field(compare=False)
    anchors: list[Json]
    anchors_damage: str | None
    texts: disk.Stamp | None
    # None for a pulled history, which any key may have signed.
    own_keys: dict[str, str] | None = None

    @property
    def is_empty(self) -> bool:
        return not self.progress.size and self.head is None and not self.anchors


def stamp_of(project: Project) -> LedgerStamp:
    ledger, path = project.ledger, anchors_path(project)
    # Read before the extent, so that no anchor names an event past it.
    try:
        anchors = _anchors_at(path, disk.stamp(path.stat()))
    except FileNotFoundError:
        anchors = [], None
    keys: dict[str, str] | None
    try:
        keys = None if project.pulled else own_keys(project.home)
    except (KorgError, OSError):
        keys = {}
    with ledger.lock.held():
        tip, (_, head) = ledger.last(), ledger.extent()
        seq = tip.seq if tip else 0
        texts = disk.stamp(ledger.texts.path.stat()) if ledger.texts.size() else None
        return LedgerStamp(
            ledger.path, ledger.progress(), seq, repr(head), head, *anchors, texts, keys
        )


@lru_cache(maxsize=1)
def _anchors_at(path: Path, _version: disk.Stamp) -> tuple[list[Json], str | None]:
    return stored_anchors(path)


class Verifier:
    """Verifies a ledger, from one thread. Once `continues` is false, make a new one."""

    def __init__(self) -> None:
        self._verdict = Verdict("journal")
        self._waiting: deque[FileEntry] = deque()
        self._links = self._checks()
        self._stamp: LedgerStamp | None = None
        # The bytes that were checked: how many, their lines, and their digest.
        self._size, self._lines, self._digest = 0, 0, hashlib.sha256()
        self._texts_size, self._texts_digest = 0, hashlib.sha256()
        # The links that the head's check needs.
        self._first: Link | None = None
        self._named: Link | None = None
        self._last: Link | None = None
        self._audit_at, self._audit_owed = 0.0, False

    def close(self) -> None:
        self._links.close()

    def seconds_to_audit(self) -> float | None:
        return max(self._audit_at - time.monotonic(), 0) if self._audit_owed else None

    def continues(self, stamp: LedgerStamp) -> bool:
        """Whether the file still begins with what was checked, and its head can be judged."""
        known = self._stamp
        if known is None:
            return True
        now, then = stamp.progress, known.progress
        if (stamp.path, now.inode) != (known.path, then.inode) or now.size < self._size:
            return False
        if stamp.anchors != known.anchors:
            return False
        if isinstance(stamp.head, Head) and stamp.head.seq <= self._verdict.event_count:
            kept = (link for link in (self._named, self._last) if link)
            self._named = next((link for link in kept if link.seq == stamp.head.seq), None)
            if self._named is None:
                return False
        self._audit_owed = now.size > then.size and time.monotonic() < self._audit_at
        return self._audit_owed or self._audit(stamp)

    def advance(self, stamp: LedgerStamp) -> Iterator[None]:
        """Check the lines that are new in `stamp`, and yield after each."""
        self._stamp, earlier_lines, start = stamp, self._lines, self._size
        texts = Texts(stamp.path)
        with _texts(stamp) as file:
            file.seek(self._texts_size)
            while chunk := file.read(_CHUNK_BYTES):
                self._texts_digest.update(chunk)
                self._texts_size += len(chunk)
        with _opened(stamp) as file:
            file.seek(start)
            for number, line in read_lines(file, stamp.progress.size - start):
                entry = line_entry(earlier_lines + number, line)
                # A torn line was never acknowledged. If the head names it, the head's check fails.
                if not (line.endswith(b"\n") or entry.event):
                    return
                # Blank lines are skipped by the reader, but are part of the checked bytes.
                end = file.tell()
                if blank := end - len(line) - self._size:
                    file.seek(self._size)
                    self._digest.update(file.read(blank))
                    file.seek(end)
                self._digest.update(line)
                self._size, self._lines = end, earlier_lines + number
                self._check(entry, stamp.head)
                if self._verdict.valid:
                    stored = texts.stored_for(entry.event)
                    check_openings(entry.event.get("seq_id"), line, stored, self._verdict)
                yield

    def so_far(self) -> Chain:
        verdict = self._verdict
        problems = [one_line(error) for error in verdict.errors[:PROBLEMS_SHOWN]]
        signers = [signer.pubkey for signer in verdict.signers]
        return Chain("verifying", verdict.event_count, verdict.event_count, problems, signers)

    def conclusion(self, stamp: LedgerStamp) -> Chain:
        chain, of_head = self.so_far(), Verdict("journal", self._verdict.event_count)
        links = [link for link in (self._first, self._named, self._last) if link]
        deque(check_head(links, stamp.head, of_head), maxlen=0)
        if stamp.own_keys is not None:
            found = Verdict(
                "journal",
                chain.checked,
                error_count=self._verdict.error_count + of_head.error_count,
            )
            check_signers(self._verdict.signers, Options(own_keys=stamp.own_keys), found)
            of_head.errors += found.errors[:PROBLEMS_SHOWN]
        problems = [*chain.problems, *map(one_line, of_head.errors)]
        anchored = {anchor["seq_id"] for anchor in self._verdict.anchors}
        problems += [cut_off(seq) for seq in sorted(anchored) if not 0 < seq <= chain.checked]
        if stamp.anchors_damage:
            problems.append(one_line(stamp.anchors_damage))
        # The index holds that seqs have no gap, and so that every earlier cause exists.
        if not problems and (damage := stamp.progress.damage or (not links and "it has no events")):
            problems = [one_line(f"The ledger is damaged: {damage}.")]
        return replace(chain, state="invalid" if problems else "valid", problems=problems)

    def _checks(self) -> Generator[Link, None, None]:
        verdict = self._verdict
        links = check_links(iter(self._waiting.popleft, None), Options(), verdict)
        yield from check_anchors(links, self._stamp.anchors if self._stamp else (), (), verdict)

    def _check(self, entry: FileEntry, head: Head | ValueError | None) -> None:
        self._waiting.append(entry)
        self._last = link = next(self._links)
        self._first = self._first or link
        if isinstance(head, Head) and link.seq == head.seq:
            self._named = link

    def _audit(self, stamp: LedgerStamp) -> bool:
        began = time.thread_time()
        found = _digest(_opened(stamp), self._size), _digest(_texts(stamp), self._texts_size)
        cost = time.thread_time() - began
        self._audit_at = time.monotonic() + cost / _AUDIT_SHARE * (cost > _FREE_AUDIT_SECONDS)
        return found == (self._digest.digest(), self._texts_digest.digest())


def _digest(file: IO[bytes], size: int) -> bytes:
    digest = hashlib.sha256()
    with file:
        for offset in range(0, size, _CHUNK_BYTES):
            digest.update(file.read(min(_CHUNK_BYTES, size - offset)))
    return digest.digest()


def _texts(stamp: LedgerStamp) -> IO[bytes]:
    return Texts(stamp.path).path.open("rb") if stamp.texts else BytesIO()


def _opened(stamp: LedgerStamp) -> IO[bytes]:
    """A ledger that was deleted has no size, and fails like an empty one."""
    return stamp.path.open("rb") if stamp.progress.size else BytesIO()


# Long enough for a few new events, so that a live ledger does not flicker to "verifying".
_PATIENCE_SECONDS = 0.03
# After each stretch of work the thread rests, and leaves the interpreter to the dashboard.
_WORK_SECONDS, _REST_SECONDS = 0.004, 0.002


class ChainWatch:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._changed = threading.Condition()
        self._chain = Chain("verifying")
        # The ledger as it was last seen, and as it was when `_chain` was found.
        self._wanted: LedgerStamp | None = None
        self._settled: LedgerStamp | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._follow, name="verify", daemon=True)

    def state(self) -> Chain:
        project = self._source.find()
        stamp = stamp_of(project) if project else None
        if stamp is None or stamp.is_empty:
            return Chain("empty")
        with self._changed:
            self._wanted = stamp
            if self._thread.ident is None and not self._closed:
                self._thread.start()
            self._changed.notify_all()
            if self._settled:
                self._changed.wait_for(lambda: self._settled == stamp, _PATIENCE_SECONDS)
            chain = self._chain
            if self._settled == stamp:
                return chain
        total = max(stamp.tip, chain.checked)
        return replace(chain, state="invalid" if chain.problems else "verifying", total=total)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread.ident is not None:
            self._thread.join()

    def _follow(self) -> None:
        verifier = Verifier()
        while (stamp := self._next(verifier.seconds_to_audit())) is not None:
            try:
                if not verifier.continues(stamp):
                    verifier = self._afresh(verifier)
                self._verify(verifier, stamp)
            except (KorgError, OSError) as error:
                verifier = self._afresh(verifier)
                problem = one_line(f"The ledger cannot be verified: {error}")
                self._publish(Chain("invalid", 0, stamp.tip, [problem]), stamp)
        verifier.close()

    def _next(self, timeout: float | None) -> LedgerStamp | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._wanted != self._settled, timeout)
            return None if self._closed else self._wanted

    def _afresh(self, old: Verifier) -> Verifier:
        old.close()
        self._publish(Chain("verifying"), None)
        return Verifier()

    def _verify(self, verifier: Verifier, stamp: LedgerStamp) -> None:
        rest_at = time.monotonic() + _WORK_SECONDS
        for _ in verifier.advance(stamp):
            if self._closed:
                return
            if time.monotonic() > rest_at:
                self._publish(verifier.so_far(), None)
                time.sleep(_REST_SECONDS)
                give_way()
                rest_at = time.monotonic() + _WORK_SECONDS
        self._publish(verifier.conclusion(stamp), stamp)

    def _publish(self, chain: Chain, settled: LedgerStamp | None) -> None:
        with self._changed:
            self._chain, self._settled = chain, settled
            self._changed.notify_all()
