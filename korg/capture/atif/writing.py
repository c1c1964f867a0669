"""Writes a session as a trajectory. It withholds what the HTML report withholds."""

import json
from typing import Any

import msgspec

from korg.agents.transcripts.records import moment, present
from korg.capture.atif.schema import (
    VERSIONS,
    Agent,
    Extra,
    FinalMetrics,
    Metrics,
    Observation,
    Origin,
    Reference,
    Result,
    RootExtra,
    Step,
    ToolCall,
    Trajectory,
)
from korg.history.events import (
    AgentToolCall,
    Candidate,
    InferenceArgs,
    InferenceResult,
    PromptArgs,
    SessionResult,
    StepStarted,
)
from korg.history.project import Project
from korg.history.read import (
    STARTS,
    Entry,
    PrivateFiles,
    describe,
    entry_of,
    is_bookkeeping,
    is_korgs_own,
)
from korg.history.sessions import SessionState, catch_up, cost_of, is_sub_agent
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE
from korg.ledger.redaction import redact

HOLDS = (
    "prompts, model replies, commands, results and file paths. Private files (such as an ignored "
    ".env) and known secrets are left out. Other secrets may remain, and so may text of a private "
    "file that a script or a model turn repeated."
)
_WITHHELD = "Left out, as the call names a private file."


def trajectory_of(project: Project, session: str) -> Trajectory:
    """A session that has an event. Its totals are those of `korg sessions`."""
    state = SessionState(session)
    events = [entry.event for entry in catch_up(project, state)]
    starts = {event.seq for event in events if event.type in STARTS}
    ends = {event.started: event for event in events if event.started in starts}
    writer = _Writer(project, state)
    # Model calls are read from a transcript after the steps that they asked for.
    for event in sorted(events, key=lambda event: event.timestamp or ""):
        if event.started not in starts:
            writer.add(entry_of(project, ends.get(event.seq, event)))
    if not writer.steps:
        writer.steps.append(Step(1, "system", "The session has no prompt and no step."))
    root = _trajectory(state.agent, writer.steps)
    usage, cost = state.counts.usage, state.bill.cost(project.ledger)
    root.session_id, root.extra = session, RootExtra(project.ledger.id)
    root.final_metrics = FinalMetrics(
        usage.input, usage.output, usage.cached, cost.usd, len(root.steps)
    )
    root.subagent_trajectories = [
        _trajectory(name, steps, name) for name, steps in writer.sub_agents.items()
    ] or None
    root.notes = "Recorded by korg. Costs are list prices, and the totals include sub-agents."
    return root


def encoded(trajectory: Trajectory) -> bytes:
    """Strict JSON in UTF-8, in which NaN becomes text and half an emoji a question mark."""
    plain = json.loads(json.dumps(msgspec.to_builtins(trajectory)), parse_constant=str)
    compact = json.dumps(plain, ensure_ascii=False).encode(errors="replace")
    return msgspec.json.format(compact) + b"\n"


def _trajectory(agent: str | None, steps: list[Step], name: str | None = None) -> Trajectory:
    program, _, version = (agent or "korg").removeprefix("agent:").partition("/")[0].partition("@")
    model = next((step.model_name for step in steps if step.model_name), None)
    return Trajectory(
        schema_version=VERSIONS[-1],
        trajectory_id=name,
        agent=Agent(program, version or "unknown", model),
        steps=steps,
    )


class _Writer:
    """Makes steps of a session's entries, which `add` takes in the order of their starts."""

    def __init__(self, project: Project, state: SessionState) -> None:
        self.steps: list[Step] = []
        self.sub_agents: dict[str, list[Step]] = {}
        self._ledger, self._prompts = project.ledger, state.prompts
        self._private = PrivateFiles(project)
        # More secrets may be known today than when an event was recorded.
        self._secrets = project.secrets.values().unmistakable
        # The step of each model call, by its seq.
        self._replies: dict[int | None, Step] = {}
        self._last_words: str | None = None

    def add(self, entry: Entry) -> None:
        call = entry.call
        if prompt := self._prompts.get((entry.start or entry.event).seq):
            self._step(entry, "user", prompt.text, _origin(entry, "prompt"))
            self._last_words = None
            # A `korg exec` is both a prompt and a step.
            if entry.tool == PROMPT:
                return
        if call is None or is_korgs_own(entry):
            self._note(entry)
        elif entry.tool == PROMPT:
            source = "user" if is_sub_agent(entry) else "system"
            self._step(entry, source, call.args_as(PromptArgs).prompt, _origin(entry, "prompt"))
        elif entry.tool not in (INFERENCE, SESSION_COMPLETE):
            self._call(entry, call)
        elif isinstance(call, AgentToolCall):
            (self._inference if entry.tool == INFERENCE else self._end)(entry, call)

    def _step(self, entry: Entry, source: Any, message: str, origin: Origin) -> Step:
        steps, time = self.steps, (entry.start or entry.event).timestamp
        time = time if moment(time) else None
        if is_sub_agent(entry) and (name := entry.agent):
            if name not in self.sub_agents:
                began = Observation([Result(subagent_trajectory_ref=[Reference(name)])])
                said = "A sub-agent began."
                steps.append(Step(len(steps) + 1, "system", said, time, observation=began))
            steps = self.sub_agents.setdefault(name, [])
        steps.append(Step(len(steps) + 1, source, self._clean(message), time, extra=Extra(origin)))
        return steps[-1]

    def _note(self, entry: Entry) -> None:
        # A restore that another session finished is told there.
        if entry.unclosed == "rewound":
            return
        # A candidate's line gives its check's exit code as a verdict, which it may not deserve.
        if not (is_bookkeeping(entry) or isinstance(entry.body, Candidate)):
            self._step(entry, "system", str(describe(entry)), _origin(entry, "note"))

    def _inference(self, entry: Entry, call: AgentToolCall) -> None:
        # The request and the planned calls are left out: they repeat what is withheld elsewhere.
        args, reply = call.args_as(InferenceArgs), call.result_as(InferenceResult)
        origin = _origin(entry, "inference")
        origin.provider = args.provider
        origin.result = self._clean(present(error=reply.error, microdollars=reply.microdollars))
        step = self._replies[entry.seq] = self._step(entry, "agent", reply.text or "", origin)
        step.model_name, step.reasoning_content = self._clean([args.model, reply.thinking])
        step.llm_call_count = 1
        metrics = Metrics.of(call.usage, cost_of(self._ledger, entry.event).usd)
        step.metrics = None if metrics == Metrics() else metrics
        self._last_words = reply.text or self._last_words

    def _end(self, entry: Entry, call: AgentToolCall) -> None:
        end, origin = call.result_as(SessionResult), _origin(entry, "end")
        words = end.answer or end.claim
        origin.result = self._clean(present(stop=end.stop, landed=end.landed, answer=words))
        if words and words != self._last_words:
            self._step(entry, "agent", words, origin)
        else:
            self._step(entry, "system", "The agent stopped.", origin)

    def _call(self, entry: Entry, call: AgentToolCall | StepStarted) -> None:
        origin, named = _origin(entry, "call"), self._private.named_by(entry)
        args = self._clean({"path": named} if named else call.args)
        args = args if isinstance(args, dict) else present(input=args)
        name = f"call-{(entry.start or entry.event).seq}"
        step = self._replies.get(entry.parent)
        # Only a reply of the same agent can have asked for it.
        if not (step and step.extra and step.extra.korg and step.extra.korg.agent == entry.agent):
            step = self._step(entry, "agent", "", _origin(entry, "calls"))
        step.tool_calls = [*(step.tool_calls or ()), ToolCall(name, call.tool, args, Extra(origin))]
        if isinstance(call, StepStarted) or call.tool_result.unfinished:
            origin.unfinished, origin.success = True, False
            return
        result = call.result
        if named or self._private.fields_in(entry.event):
            code = call.tool_result.exit_code
            result = {"output": _WITHHELD} | present(
                denied=call.tool_result.denied, exit_code=code if isinstance(code, int) else None
            )
        content, origin.result = _split(self._clean(result))
        step.observation = Observation([*step.results, Result(name, content)])

    def _clean(self, value: Any) -> Any:
        return self._private.quotes.masked(redact(value, "", set(), self._secrets))


def _origin(entry: Entry, kind: Any) -> Origin:
    event = entry.start or entry.event
    took = entry.body.duration_ms if isinstance(entry.body, AgentToolCall) else 0
    return Origin(event.hash, kind, entry.agent, event.tag("worker"), not entry.failed, took)


def _split(result: Any) -> tuple[str, dict[str, Any]]:
    """A call's result as the text that the agent saw, and the members that the text lacks."""
    if not isinstance(result, dict):
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False), {}
    if isinstance(output := result.get("output"), str):
        return output, {name: value for name, value in result.items() if name != "output"}
    outcome = {name: result[name] for name in ("denied", "exit_code") if name in result}
    return json.dumps(result, ensure_ascii=False) if result else "", outcome
