"""Imports what is new in the client's transcript while a hook runs."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from korg.agents.hooks import Hooks, Payload
from korg.capture.hooks.faults import Faults, explained
from korg.history.events import Actor, AgentToolCall, InferenceResult, StepStarted, body_of
from korg.history.record import Call, EventContext, Recorder, Step
from korg.ledger.events import INFERENCE, PROMPT
from korg.ledger.redaction import redact_text

if TYPE_CHECKING:
    from korg.agents.transcripts.records import Record

# A longer transcript that korg has not begun to read waits for the turn's stop.
CHEAP_TRANSCRIPT_BYTES = 2**20
_ANSWER_WAITS = (0.01, 0.02, 0.02, 0.03, 0.03, 0.04, 0.1, 0.1, 0.4)
STOPS = ("stop", "sub_agent_stop", "session_end")


class TranscriptReader:
    """Reads the transcripts that one payload names into its session."""

    def __init__(self, recorder: Recorder, hooks: Hooks, payload: Payload, faults: Faults) -> None:
        self._recorder, self._ledger = recorder, recorder.ledger
        self._hooks, self._payload, self._faults = hooks, payload, faults
        self._agent = hooks.agent.agent_name(payload.agent_id)

    def await_answer(self) -> None:
        """A client may report its stop before it has written the last reply to its transcript."""
        payload = self._payload
        path = payload.agent_transcript_path or payload.transcript_path

        def has_answer(said: str) -> bool:
            self.read()
            return self.has_answer(said)

        for wait in _ANSWER_WAITS if path and os.path.isfile(path) else ():
            if not self._hooks.transcript_lags(payload, has_answer):
                return
            time.sleep(wait)

    def has_answer(self, said: str) -> bool:
        session = self._recorder.session
        reply = self._ledger.last(session=session, agent=self._agent, tool=INFERENCE)
        prompt = self._ledger.last(session=session, agent=Actor.USER, tool=PROMPT)
        call = body_of(reply, self._ledger) if reply else None
        text = call.result_as(InferenceResult).text if isinstance(call, AgentToolCall) else None
        if not (reply and text and text.strip()) or (prompt and prompt.seq > reply.seq):
            return False
        # Clients join the parts of an answer in their own ways.
        said = redact_text(said, self._recorder.project.secrets.values())
        return said.strip().endswith(text.strip().rpartition("\n")[2])

    def read_after_step(self) -> None:
        """`read`, unless the step's own transcript has not grown since the hook at its start."""
        from korg.capture.importing import is_read_through

        payload, path = self._payload, self._payload.transcript_path
        is_plain = path and not payload.agent_id and self._hooks.reports_failures
        if not (is_plain and is_read_through(self._recorder.project, Path(str(path)))):
            self.read()

    def read(self, stopped: str | None = None) -> None:
        """Imports what is new in them. A failure loses model calls, and never a step."""
        payload, agent, project = self._payload, self._hooks.agent, self._recorder.project
        if "transcripts" not in agent.parts:
            return
        try:
            for named in filter(None, (payload.transcript_path, payload.agent_transcript_path)):
                path = Path(named)
                if path.is_file() and (payload.event in STOPS or self._is_cheap(path)):
                    from korg.capture.importing import sync_transcript

                    final = payload.event == "session_end"
                    counts = sync_transcript(
                        project,
                        agent,
                        path,
                        final=final,
                        stopped=stopped,
                        session_id=payload.session_id,
                    )
                    # By the next prompt, the user may have changed files too.
                    if not self._hooks.reports_failures and payload.event != "prompt":
                        self._end_failures(counts.open_failures)
        except Exception as error:
            self._faults.note(f"The transcript was not read: {explained(error)}", lasting=True)

    def _end_failures(self, failures: "list[tuple[int, Record]]") -> None:
        """Ends the steps whose failure only the transcript shows."""
        for seq, failed in failures:
            with self._recorder.project.lock.held():
                for start in (each for each in self._ledger.open_steps() if each.seq == seq):
                    begun, where = StepStarted.of(start, self._ledger), EventContext(start.parent)
                    call = Call(begun.agent, begun.tool, begun.args, where, failed.source_id)
                    step = Step(call, start)
                    self._recorder.finish(step, failed.result, False, failed.duration_ms)

    def _is_cheap(self, transcript: Path) -> bool:
        if transcript.stat().st_size <= CHEAP_TRANSCRIPT_BYTES:
            return True
        return self._ledger.last(session=self._recorder.session, tool=INFERENCE) is not None
