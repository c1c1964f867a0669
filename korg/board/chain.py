"""Verification that follows a growing ledger, in a thread of its own."""

import threading
import time
from dataclasses import replace

from korg.board.priority import give_way
from korg.board.shapes.ledger import Chain
from korg.board.source import Source
from korg.board.verifier import LedgerStamp, Verifier, stamp_of
from korg.errors import KorgError
from korg.text import one_line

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
