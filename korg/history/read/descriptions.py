"""One short description of each entry, in plain printable text, for every view to share."""

import json
from typing import Any

from msgspec import Struct

from korg.history import events
from korg.history.events import AgentToolCall, Body, StepStarted, ToolResult
from korg.history.read.entries import Entry
from korg.ledger.confinement import confinement_of
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE
from korg.text import count, one_line, some

DETAIL_WIDTH = 200

_JOBS = {
    "explore": "reads the code",
    "plan": "plans",
    "inspect": "reviews the contract",
    "build": "builds",
    "integrate": "merges",
    "measure": "measures",
}

_BOOKKEEPING = (
    events.LedgerCreated,
    events.SignerChanged,
    events.RunStarted,
    events.ModeSwitched,
    events.WorkerStarted,
    events.WorkerPlaced,
    events.WorkerFinished,
    events.CacheWarmed,
    events.ContextGathered,
    events.Contract,
    events.Arena,
    events.DriftScored,
    events.RemarksPassed,
    events.LeaseAcquired,
    events.LeaseReleased,
    events.EffectRetrying,
    events.EffectHealed,
)

# An action, and a detail that may be any JSON.
_Words = tuple[str, Any]


class Description(Struct, frozen=True):
    action: str
    detail: str = ""
    # What went wrong, or why there is no result.
    trouble: str = ""

    def __str__(self) -> str:
        trouble = f"({self.trouble})" if self.trouble else ""
        return " ".join(filter(None, (self.action, self.detail, trouble)))


def describe(entry: Entry) -> Description:
    if entry.tool and entry.call:
        action, detail = _call(entry.call)
        action = f"korg's {action}" if is_korgs_own(entry) else action
    else:
        action, detail = _folder_event(entry.body) or _run_event(entry) or _other_event(entry)
    trouble = ", ".join(filter(None, (_trouble(entry), *_lost_git(entry))))
    return Description(one_line(action, 40), _brief(detail), trouble)


def is_korgs_own(entry: Entry) -> bool:
    """Whether korg made the call for itself in the course of a persona's work."""
    return entry.agent == events.Actor.LEADER and bool(entry.event.tag("worker"))


def is_bookkeeping(entry: Entry) -> bool:
    """Whether it is a model's turn or korg's own note, which a list of the work can leave out."""
    if isinstance(entry.body, events.FilesChanged):
        return bool(entry.body.first)
    if entry.tool == INFERENCE:
        return not entry.failed
    return isinstance(entry.body, _BOOKKEEPING) or (is_korgs_own(entry) and not entry.changed_files)


def loss_mark(entry: Entry, shown: int = 3) -> str:
    """Names what the step destroyed that cannot come back, if there is any."""
    return f"cannot come back: {some(list(entry.lost), shown)}" if entry.lost else ""


def short_agent(agent: str) -> str:
    """`agent:benjamin@0.2.0` is `benjamin`."""
    name = agent.split(":", 1)[-1]
    return one_line(name.partition("@")[0].partition("#")[0] or agent, 24)


def _call(call: AgentToolCall | StepStarted) -> _Words:
    # A call that has not ended reads as one whose result is empty.
    ended, tool = call.read_as(AgentToolCall), call.tool
    if tool == PROMPT:
        return "prompt", call.args_as(events.PromptArgs).prompt
    if tool == INFERENCE:
        reply = ended.result_as(events.InferenceResult)
        return "model", reply.text or reply.error or call.args_as(events.InferenceArgs).model
    if tool == SESSION_COMPLETE:
        return "done", ended.result_as(events.SessionResult).summary
    if tool == events.LAND:
        landed = call.args_as(events.LandArgs)
        return "land", "a fork's work" if landed.fork else f"candidate {landed.candidate}"
    if tool == events.CLIENT and (client := call.args_as(events.ClientArgs).client):
        return client, ended.tool_result.output
    if tool == events.CHECK:
        return "check", ended.result_as(events.CheckResult).command or call.tool_args.command
    return tool, call.tool_args.main_argument() or call.args


def _folder_event(body: Body) -> _Words | None:
    match body:
        case events.FilesChanged():
            return "first snapshot" if body.first else "edited outside any step", None
        case events.LedgerRewind(redoes=int(seq)):
            return "redo", f"of rewind {seq}"
        case events.LedgerRewind(checkpoint=name, target_seq_id=seq):
            return "rewind", f"to {name} ({seq})" if name else f"to {seq}"
        case events.RestoreStarted():
            return "restore", None
        case events.RestoreUndone():
            return "restore undone", None
        case events.StepUndone(of_session=str(session)):
            return "undo", f"of session {session}"
        case events.StepUndone(of_prompt=int(prompt)):
            return "undo", f"of prompt {prompt}"
        case events.StepUndone(block_of=int(step)):
            return "undo", f"of a block of {step}"
        case events.StepUndone():
            return "redo" if body.redo else "undo", f"of {some(list(map(str, body.undoes)))}"
        case events.PathsRestored():
            return "restore", f"{some(body.paths)} as at {body.target_seq_id}"
        case events.CheckpointCreated():
            return "checkpoint", f"{body.name} at {body.target_seq_id}"
        case events.CheckpointDeleted():
            return "checkpoint deleted", body.name
        case events.Forked():
            return "forked", f"from the parent's event {body.parent.seq}"
        case events.ForkCreated():
            return "fork", f"of event {body.target_seq_id}"
        case events.ForkDiscarded():
            return "fork discarded", None
    return None


def _sandbox(entry: Entry) -> str:
    used = confinement_of(entry.event)
    assert used
    return used.title


def _run_event(entry: Entry) -> _Words | None:
    persona, worker = entry.event.tag("persona") or "worker", entry.event.tag("worker")
    match body := entry.body:
        case events.RunStarted():
            return "run", f"commands are {_sandbox(entry)}"
        case events.ModeSwitched():
            return "mode", body.mode
        case events.WorkerStarted():
            job = _JOBS.get(body.job.type, "starts work")
            return persona, job if worker == persona else f"{job} ({worker})"
        case events.WorkerPlaced():
            return persona, f"works at {body.address}, {_sandbox(entry)}"
        case events.WorkerFinished(stop=stop):
            reason = stop.reason.replace("_", " ")
            return f"{persona} {reason}{':' * bool(stop.detail)}", stop.detail
        case events.CacheWarmed(cached=[]):
            return "cache", "the check built nothing that workers can share"
        case events.CacheWarmed():
            return "cache", f"{' and '.join(body.cached)} builds, {body.size_bytes} bytes"
        case events.ContextGathered():
            return "context", body.kind
        case events.Contract():
            criteria = count(len(body.criteria), "criterion", "criteria")
            sizes = f"{count(len(body.packages), 'package')}, {criteria}"
            return f"contract {body.state.replace('_', ' ')}:", body.feedback or sizes
        case events.Candidate():
            doubt = body.check == "passed" and body.test_report and body.test_report.doubt()
            origin = ", from the repair search" if body.name == events.REPAIR_SEARCH else ""
            return "candidate", f"check {doubt or body.check}{origin}"
        case events.Arena(ranking=ranking):
            order, seqs = ", the best first" if ranking[1:] else "", ", ".join(map(str, ranking))
            return "arena", f"{count(len(ranking), 'candidate')}{order}: {seqs}"
        case events.DriftScored():
            scored = "not flagged" if isinstance(body.furthest, str) else "not scored"
            verdict = "flagged" if body.flagged else scored
            return "drift", f"{body.subject} {verdict} ({body.measure})"
        case events.ApprovalRequested():
            return "asks", body.command or f"about the {body.subject}"
        case events.DecisionMade():
            return body.choice, body.text or f"by {body.by}"
        case events.RemarkMade():
            return "remark", body.text
        case events.RemarksPassed():
            return "sent back with" if body.round else f"{persona} hears", body.text
        case events.AbortRequested():
            return "abort", f"by {body.by}"
        case events.LeaseAcquired():
            return "lease taken", body.id
        case events.LeaseReleased():
            return "lease freed", body.id
        case events.EffectRetrying():
            return "retrying", body.reason
        case events.EffectHealed():
            return "healed", body.reason
        case events.BreakerTripped():
            return "breaker", body.reason
        case events.BudgetExhausted():
            return "budget", body.reason
    return None


def _other_event(entry: Entry) -> _Words:
    match body := entry.body:
        case events.LedgerCreated():
            return "ledger created", None
        case events.SignerChanged():
            return "new signing key", body.signer
        case events.Gap():
            return "gap", body.reason
        case events.SnapshotsDropped():
            return "snapshots dropped", f"before event {body.through_seq_id}"
        case events.Forgotten():
            versions = count(len(body.objects) + len(body.veiled), "file version")
            return "forgot", f"{versions}, {count(len(body.blobs) + len(body.texts or ()), 'text')}"
    unknown = body.read_as(events.Unknown)
    return entry.event.type, unknown.summary or unknown.reason


def _trouble(entry: Entry) -> str:
    if entry.unclosed == "running":
        return "running"
    if entry.unclosed == "rewound":
        return "its end was rewound"
    if entry.is_gap:
        return "gap: never finished" if entry.tool or entry.unclosed else ""
    if entry.no_snapshot:
        return "no snapshot" if entry.event.success else "failed, no snapshot"
    result = entry.body.tool_result if isinstance(entry.body, AgentToolCall) else ToolResult()
    if entry.event.success:
        return "exit code unknown" if result.exit_code is None else ""
    if result.timed_out:
        return "timed out"
    if result.unfinished:
        return "no result"
    if result.denied:
        return "denied"
    return f"exit {result.exit_code}" if result.exit_code else "failed"


def _lost_git(entry: Entry) -> list[str]:
    body = entry.body.read_as(events.AnyEvent)
    lost = {"deleted": body.git_deleted, "gutted or replaced": body.git_replaced}
    return [f"{verb} {some(paths, 2)}" for verb, paths in lost.items() if paths]


def _brief(value: Any) -> str:
    if value is None or value == {}:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    lines = (line.strip() for line in text.strip()[: 4 * DETAIL_WIDTH].split("\n"))
    return one_line(" ↵ ".join(filter(None, lines)), DETAIL_WIDTH)
