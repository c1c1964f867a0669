"""The leader's record of what a client says that it does. The snapshots say what it did."""

from dataclasses import replace

from korg.capture.identity import agent_name
from korg.history.record.recorder import Call, Recorder, Step
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE
from korg.runtime.headless.clients import CLIENTS
from korg.runtime.leader.budget import Allowance
from korg.runtime.leader.tape import ASIDE
from korg.runtime.protocol.messages import Heard, Said

# A model chooses the names of its calls, and these would be taken for events of the run.
_RESERVED = (INFERENCE, PROMPT, SESSION_COMPLETE)


class HeadlessRecorder:
    """For one step of a client. A call's cause is the latest turn, or else the step's start."""

    def __init__(self, recorder: Recorder, step: Step, allowance: Allowance) -> None:
        self._recorder, self._allowance = recorder, allowance
        self._provider = step.call.args["client"]
        self._agent = agent_name(CLIENTS[self._provider].program)
        where = step.call.where.under(step.start)
        self._where = replace(where, tags=where.tags | {ASIDE: "reported"})

    def record(self, heard: Heard) -> None:
        self._allowance.spend(steps=1)
        if not isinstance(heard, Said):
            tool = f"{self._provider}:{heard.tool}" if heard.tool in _RESERVED else heard.tool
            call = Call(self._agent, tool, heard.args, self._where)
            self._recorder.call(call, heard.result, heard.success)
            return
        self._allowance.spend(tokens=heard.prompt_tokens + heard.completion_tokens)
        args = {"provider": self._provider, "model": heard.model}
        call = Call(
            self._agent, INFERENCE, args | {"prompt_tokens": heard.prompt_tokens}, self._where
        )
        result = {"text": heard.text, "completion_tokens": heard.completion_tokens}
        self._where = self._where.under(self._recorder.call(call, result))
