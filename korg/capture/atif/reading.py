"""Turns a trajectory, with its sub-agents and continuations, into the records of an import."""

from pathlib import Path

import msgspec

from korg.agents.identity import (
    call_id,
    disguised_session,
    fingerprint,
    inference_id,
    prompt_key,
    session_name,
)
from korg.agents.transcripts.files import Unreadable, opened
from korg.agents.transcripts.parser import Memory, Parser
from korg.agents.transcripts.records import Record, moment, present, text_of
from korg.capture.atif.files import (
    check_version,
    file_inside,
    is_trajectory,
    rest_of,
    trajectory_in,
)
from korg.capture.atif.schema import Metrics, Origin, Part, Result, Step, ToolCall, Trajectory
from korg.errors import KorgError
from korg.history.events import Actor
from korg.ledger import values
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, SESSION_COMPLETE
from korg.ledger.ledger import Ledger
from korg.text import one_line

# The tool of a result that answers no tool call, as when an agent's commands are in its message.
_OBSERVATION = "observation"
_NAME_LENGTH = 100
_STEPS_COMPARED = 500


class TrajectoryParser(Parser):
    """Queues every record before any is written, so a broken trajectory records nothing."""

    name = "atif"
    grows = False

    def __init__(self, path: Path | None, ledger: Ledger) -> None:
        super().__init__(path and path.resolve(), Memory())
        self._ledger = ledger
        self._files = {self.path}

    @staticmethod
    def recognises(row: Json) -> bool:
        return is_trajectory(row)

    def read(self, row: Json) -> None:
        self.load(msgspec.convert(row, Trajectory))

    def load(self, trajectory: Trajectory) -> None:
        """Raises `Unreadable`."""
        exported_from = trajectory.extra and trajectory.extra.korg_ledger_id
        if self._ledger.last() and exported_from == self._ledger.id:
            return
        run, agent = _run_of(trajectory), _agent_of(trajectory)
        self.memory.session = session_name(self.name, one_line(run, _NAME_LENGTH))
        if not trajectory.session_id:
            self.memory.session = disguised_session(self._ledger, self.memory.session)
        try:
            self._trajectory(trajectory, run, agent)
        except RecursionError:
            raise Unreadable("its trajectories are nested too deeply") from None
        self._totals(trajectory, run, agent)
        try:
            for record in self._records():
                # The lists stand for the levels of the envelope around these values.
                values.encode([[[record.args, record.result]]])
        except KorgError:
            raise Unreadable("a tool call in it is nested too deeply") from None

    def _records(self) -> list[Record]:
        return [item for item in self.queue if isinstance(item, Record)]

    def _trajectory(
        self, trajectory: Trajectory, run: str, agent: str, cause: str | None = None
    ) -> None:
        """`cause` is the source id of the call that began a sub-agent."""
        check_version(trajectory.schema_version)
        keys, outer = _keys(trajectory, run), self.memory.session
        # A sub-agent's file may be imported alone too. It stays where it was recorded first.
        for _, event in self._ledger.model_calls(
            [inference_id(key) for key in keys[:_STEPS_COMPARED]]
        ):
            self.memory.session = event.session
        embedded = {each.trajectory_id: each for each in trajectory.subagent_trajectories or ()}
        waiting = dict(embedded)
        times = (moment(step.timestamp) for step in trajectory.steps)
        self.time = self.time or next(filter(None, times), None)
        for step, key in zip(trajectory.steps, keys, strict=True):
            if step.is_copied_context:
                continue
            self.time = moment(step.timestamp) or self.time
            calls = self._step(trajectory, step, key, agent, cause)
            for result in step.results:
                began = calls.get(result.source_call_id)
                for reference in result.subagent_trajectory_ref or ():
                    if reference.trajectory_id not in embedded:
                        if child := self._file(reference.trajectory_path):
                            self._sub_agent(child, _run_of(child), agent, began)
                    elif child := waiting.pop(reference.trajectory_id, None):
                        self._sub_agent(child, run, agent, began)
        for child in waiting.values():
            self._sub_agent(child, run, agent, None)
        if (path := trajectory.continued_trajectory_ref) and (rest := self._file(path)):
            self._trajectory(rest, _run_of(rest), agent, cause)
        self.memory.session = outer

    def _sub_agent(self, child: Trajectory, run: str, parent: str, cause: str | None) -> None:
        name, time = child.trajectory_id or self._ledger.disguised(_keys(child, run)[0]), self.time
        self._trajectory(child, run, f"{parent}/{name.rpartition('/')[2]}", cause)
        self.time = time

    def _file(self, reference: str | None) -> Trajectory | None:
        """The trajectory in another file of the imported file's folder, unless it has been read."""
        path = file_inside(self.path.parent, reference) if self.path and reference else None
        if path is None:
            self.unknown("a trajectory that is not in the file's folder")
            return None
        if path in self._files:
            return None
        self._files.add(path)
        try:
            with opened(path) as file:
                if trajectory := trajectory_in(rest_of(file)):
                    return trajectory
            raise Unreadable("it is no ATIF trajectory")
        except Unreadable as error:
            raise Unreadable(f"it needs {one_line(path.name)}, but {error.message}") from None

    def _step(
        self, trajectory: Trajectory, step: Step, key: str, agent: str, cause: str | None
    ) -> dict[str | None, str]:
        """Returns the source id of each tool call, by its id in the step."""
        origin, text = _origin(step), _text(step.message)
        if origin and origin.agent and "/" not in agent and step.source == "agent":
            agent = origin.agent
        if step.source == "user":
            by = agent if "/" in agent else Actor.USER.value
            prompt = self.prompt(agent, prompt_key("", key), text, by)
            prompt.row, prompt.cause = self._ledger.disguised(key), cause
        elif origin and origin.kind == "end":
            end = self.record("end", agent, f"end:{key}", SESSION_COMPLETE)
            self._add(end, origin)
        elif step.source == "agent":
            asked_by = None
            is_dispatch = step.llm_call_count == 0 and not (text or step.metrics)
            if origin.kind == "inference" if origin else not is_dispatch:
                model = step.model_name or (None if origin else trajectory.agent.model_name)
                reply = self._inference(agent, key, model, step.metrics or Metrics(), origin)
                reply.say("text", text)
                reply.say("thinking", step.reasoning_content)
                asked_by = reply.source_id
            return self._calls(step, key, agent, asked_by, is_last=step is trajectory.steps[-1])
        return {}

    def _inference(
        self, agent: str, key: str, model: str | None, metrics: Metrics, origin: Origin | None
    ) -> Record:
        reply = self.record("inference", agent, inference_id(key), INFERENCE)
        reply.used(model, metrics.usage())
        if origin:
            # The price is worked out as it was in the first place, which rounds nothing.
            reply.args |= present(provider=origin.provider)
        elif metrics.cost_usd:
            reply.result["microdollars"] = round(metrics.cost_usd * 1e6)
        self._add(reply, origin)
        return reply

    def _calls(
        self, step: Step, key: str, agent: str, asked_by: str | None, *, is_last: bool
    ) -> dict[str | None, str]:
        calls = step.tool_calls or []
        if not calls and any(result.content for result in step.results):
            calls = [ToolCall("", _OBSERVATION, {})]
        answers: dict[str | None, list[Result]] = {}
        for result in step.results:
            answers.setdefault(result.source_call_id, []).append(result)
        unnamed, source_ids = answers.pop(None, []), dict[str | None, str]()
        # Results without an id answer the other calls in turn, or else all of them at the end.
        others = [call for call in calls if call.tool_call_id not in answers] or calls[-1:]
        for number, result in enumerate(unnamed if calls else ()):
            call = others[number if len(others) == len(unnamed) else -1]
            answers.setdefault(call.tool_call_id, []).append(result)
        for number, call in enumerate(calls):
            origin, results = _origin(call), answers.get(call.tool_call_id, [])
            source_id = call_id(origin.event if origin else f"{key}-{number}")
            record = self.record("call", agent, source_id, call.function_name)
            record.args, record.asked_by = call.arguments, asked_by
            for result in results:
                record.say("output", _text(result.content))
            record.success = not any(map(_failed, results))
            record.unfinished = origin.unfinished if origin else is_last and not step.results
            self._add(record, origin)
            source_ids[call.tool_call_id] = source_id
        return source_ids

    def _add(self, record: Record, origin: Origin | None) -> None:
        if origin:
            record.success, record.duration_ms = origin.success, origin.duration_ms
            record.result = origin.result | record.result
        self.queue.append(record)

    def _totals(self, trajectory: Trajectory, run: str, agent: str) -> None:
        """Some writers count tokens only for the whole run. Those become one model call."""
        replies = (record for record in self._records() if record.kind == "inference")
        if any("prompt_tokens" in r.args or "completion_tokens" in r.result for r in replies):
            return
        final = trajectory.final_metrics
        if final and (final.total_prompt_tokens or final.total_completion_tokens):
            metrics = Metrics(
                final.total_prompt_tokens,
                final.total_completion_tokens,
                final.total_cached_tokens,
                final.total_cost_usd,
            )
            key = f"totals-{_keys(trajectory, run)[0]}"
            self._inference(agent, key, trajectory.agent.model_name, metrics, None)


def _keys(trajectory: Trajectory, run: str) -> list[str]:
    """An id for each step, which it keeps when the trajectory grows or is saved another way.

    Trajectories may share a `session_id`, so the id also depends on all the steps before.
    """
    keys, key = [], fingerprint([run, trajectory.trajectory_id, trajectory.agent.name])
    for step in trajectory.steps:
        calls = [[call.function_name, call.arguments] for call in step.tool_calls or ()]
        key = fingerprint([key, str(moment(step.timestamp)), _text(step.message), calls])
        origin = _origin(step)
        keys.append(origin.event if origin else key)
    return keys


def _run_of(trajectory: Trajectory) -> str:
    """Without a `session_id`, only its content tells one run from another."""
    return trajectory.session_id or _keys(trajectory, "")[-1]


def _agent_of(trajectory: Trajectory) -> str:
    # A slash would make it a sub-agent.
    return f"agent:{trajectory.agent.name}@{trajectory.agent.version}".replace("/", "-")


def _origin(item: Step | ToolCall) -> Origin | None:
    return item.extra.korg if item.extra else None


def _failed(result: Result) -> bool:
    """ATIF has no member for a failure, so this knows the names that writers use in `extra`."""
    return any(map((result.extra or {}).get, ("is_error", "tool_result_is_error", "exit_code")))


def _text(content: str | list[Part] | None) -> str:
    return text_of(msgspec.to_builtins(content))
