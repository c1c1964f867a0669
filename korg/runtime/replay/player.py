"""The leader's side of a replayed worker, in the Scribe's place. It records nothing."""

import math
from collections import deque

from korg.history.read.states import snapshot_of
from korg.ledger.events import INFERENCE
from korg.ledger.redaction import PLACEHOLDER
from korg.runtime.leader.gate import Gate
from korg.runtime.leader.services import SERVICES, perform_service, put_back
from korg.runtime.leader.tape import Answer, Tape, Use
from korg.runtime.loop.session import Outcome
from korg.runtime.protocol.fingerprint import fingerprint
from korg.runtime.protocol.messages import Asking, Assignment, Go, Halt, Report, Used, Using, Word
from korg.runtime.replay.record import Record
from korg.runtime.replay.result import Divergence, Result, Trust
from korg.runtime.replay.stage import Stage
from korg.runtime.replay.steps import denied_today, had_effect, other_verdict, reason_to_adopt
from korg.workspace.trees.snapshot import Change

_HALT = Halt("The replay ends here.")
_FROM_REDACTED = "It follows from something that was redacted."


class Player:
    """The worker always hears the recorded outcome, so timings in output cannot steer it."""

    def __init__(
        self,
        record: Record,
        tape: Tape,
        assignment: Assignment,
        stage: Stage,
        gate: Gate,
        result: Result,
    ) -> None:
        self._record, self._assignment, self._stage = record, assignment, stage
        self._gate, self._result = gate, result
        self._worker = str(tape.started.tag("worker"))
        self._calls, self._setbacks = deque(tape.calls), deque(tape.setbacks)
        # Once the worker has been told something redacted, its own calls prove nothing.
        self._misinformed = record.is_redacted(tape.started.seq)
        self._running: Use | None = None
        # Whether the folder was changed from this side since the worker last heard of its files.
        self._moved = False

    def answer(self, report: Report) -> Word:
        if isinstance(report, Used):
            assert self._running
            return self._judge(self._running, report.outcome)
        assert isinstance(report, Asking | Using), "a replayed worker never reaches a model"
        if not self._has_more():
            return _HALT
        if word := self._setback(report):
            return word
        taped = self._calls[0]
        if isinstance(taped, Answer) and isinstance(report, Asking):
            self._take()
            self._result.replies.add(taped.seq)
            return taped.answer
        if isinstance(taped, Use) and isinstance(report, Using) and taped.tool == report.tool:
            return self._use(taped, report)
        asked = f"calls `{report.tool}`" if isinstance(report, Using) else "asks the model"
        self.leave_tape(f"The worker {asked} instead.")
        return _HALT

    def leave_tape(self, reason: str) -> None:
        """The worker will not make the calls that are left."""
        if self._has_more() and not self._misinformed:
            self._diverge(self._calls[0], reason)
        while self._has_more():
            if isinstance(taped := self._take(), Use) and had_effect(taped):
                self._adopt(taped, _FROM_REDACTED)

    def _has_more(self) -> bool:
        return bool(self._calls) and self._result.matters(self._calls[0].seq)

    def _take(self) -> Answer | Use:
        taped = self._calls.popleft()
        self._misinformed |= self._record.is_redacted(taped.seq)
        return taped

    def _setback(self, call: Asking | Using) -> Word:
        """What the worker met at this call in the run, if it went on without it."""
        taped = self._calls[0]
        while self._setbacks and self._setbacks[0].seq < taped.seq:
            word = self._setbacks.popleft().word
            if isinstance(call, Asking):
                return word
            if not (isinstance(taped, Use) and taped.tool == call.tool):
                return _HALT
        return None

    def _use(self, use: Use, call: Using) -> Word:
        amended = use.tool == "run" and str(use.args.get("command")) in self._record.amendments
        same = amended or fingerprint(call.args) == fingerprint(use.args)
        if not (same or self._misinformed or self._record.is_redacted(use.seq)):
            return self._diverge(use, "The worker calls it with other arguments.")
        self._take()
        if not had_effect(use):
            self._result.outcomes.add(use.seq)
            return use.outcome
        event = self._record.ledger.event(use.seq)
        if reason := reason_to_adopt(use, event, self._assignment.check, self._gate):
            return self._adopt(use, reason)
        if not same or PLACEHOLDER in repr(call.args):
            return self._adopt(use, _FROM_REDACTED)
        assert event.started
        if self._stage.adopt(snapshot_of(self._record.ledger.event(event.started))):
            self._moved = True
            reason = "Files changed before it, outside any step of the run."
            self._result.trusted[use.seq] = Trust(use.seq, self._worker, use.tool, reason)
        return self._execute(use)

    def _execute(self, use: Use) -> Word:
        if use.tool in SERVICES:
            self._moved = True
            return self._judge(use, perform_service(self._stage.folder, use.tool, use.args))
        self._running, args = use, use.args
        if use.tool == "try_edit":
            # Its limit was fitted to the speed of the machine that recorded it.
            limit = math.ceil(self._assignment.settings.check.timeout_seconds)
            args = args | {"timeout_seconds": limit}
        moved, self._moved = self._moved, False
        return Go(math.inf, self._record.store.paths(self._stage.tree) if moved else None, args)

    def _judge(self, use: Use, outcome: Outcome) -> Word:
        if reason := denied_today(outcome):
            return self._adopt(use, reason)
        if paths := use.outcome.result.get("put_back"):
            put_back(self._stage.folder, self._stage.tree, paths)
        self._result.reexecuted.add(use.seq)
        changes = self._stage.compare(snapshot_of(self._record.ledger.event(use.seq)))
        reason = other_verdict(use.outcome, outcome)
        if reason or changes:
            return self._diverge(use, reason or "It leaves other files than in the run.", changes)
        return use.outcome

    def _adopt(self, use: Use, reason: str) -> Outcome:
        self._moved |= self._stage.adopt(snapshot_of(self._record.ledger.event(use.seq)))
        self._result.adopted[use.seq] = Trust(use.seq, self._worker, use.tool, reason)
        return use.outcome

    def _diverge(self, at: Answer | Use, reason: str, changes: list[Change] | None = None) -> Halt:
        tool = at.tool if isinstance(at, Use) else INFERENCE
        self._result.diverge(Divergence(at.seq, self._worker, tool, reason, changes or []))
        return _HALT
