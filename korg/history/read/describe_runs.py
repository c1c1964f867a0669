"""An action and a detail for each event of a run. A foreign journal may lack any field."""

from typing import Any

from korg.history import runs
from korg.history.read.entries import Entry
from korg.text import count

_JOBS = {
    "explore": "reads the code",
    "plan": "plans",
    "inspect": "reviews the contract",
    "build": "builds",
    "integrate": "merges",
    "measure": "measures",
}


def describe_run_event(entry: Entry) -> tuple[str, Any] | None:
    event = entry.event

    def field(name: str) -> Any:
        return entry.member(event.body, name)

    persona, worker = event.tag("persona") or "worker", event.tag("worker")
    match event.type:
        case runs.RUN_STARTED:
            return "run", "commands are confined" if field(
                "confined"
            ) else "commands are unconfined"
        case runs.MODE_SWITCHED:
            return "mode", field("mode")
        case runs.WORKER_STARTED:
            job = _JOBS.get(str(entry.member(field("job"), "type")), "starts work")
            return persona, job if worker == persona else f"{job} ({worker})"
        case runs.WORKER_PLACED:
            return persona, f"works at {field('address')}"
        case runs.WORKER_FINISHED:
            reason, detail = (entry.member(field("stop"), key) for key in ("reason", "detail"))
            return f"{persona} {str(reason).replace('_', ' ')}{':' * bool(detail)}", detail
        case runs.CACHE_WARMED:
            tools = field("cached") if _size(field("cached")) else []
            warm = f"{' and '.join(map(str, tools))} builds, {field('bytes')} bytes"
            return "cache", warm if tools else "the check built nothing that workers can share"
        case runs.CONTEXT_GATHERED:
            return "context", field("kind")
        case runs.CONTRACT:
            packages, criteria = _size(field("packages")), _size(field("criteria"))
            sizes = f"{count(packages, 'package')}, {count(criteria, 'criterion', 'criteria')}"
            return f"contract {str(field('state')).replace('_', ' ')}:", field("feedback") or sizes
        case runs.CANDIDATE:
            return "candidate", f"check {field('check')}"
        case runs.ARENA:
            ranking = field("ranking") if _size(field("ranking")) else []
            order = ", the best first:" if ranking[1:] else ":"
            seqs = ", ".join(map(str, ranking))
            return "arena", f"{count(len(ranking), 'candidate')}{order} {seqs}"
        case runs.DRIFT_SCORED:
            scored = "not flagged" if field("furthest") is not None else "not scored"
            verdict = "flagged" if field("flagged") else scored
            return "drift", f"{field('subject')} {verdict} ({field('measure')})"
        case runs.APPROVAL_REQUESTED:
            return "asks", field("command") or f"about the {field('subject')}"
        case runs.DECISION_MADE:
            return str(field("choice")), field("text") or f"by {field('by')}"
        case runs.ABORT_REQUESTED:
            return "abort", f"by {field('by')}"
        case runs.LEASE_ACQUIRED | runs.LEASE_RELEASED:
            return "lease taken" if event.type == runs.LEASE_ACQUIRED else "lease freed", field(
                "id"
            )
    action = {
        runs.EFFECT_RETRYING: "retrying",
        runs.EFFECT_HEALED: "healed",
        runs.BREAKER_TRIPPED: "breaker",
        runs.BUDGET_EXHAUSTED: "budget",
    }.get(event.type)
    return (action, field("reason")) if action else None


def _size(value: Any) -> int:
    return len(value) if isinstance(value, list) else 0
