"""One short description of each entry, in plain printable text, for every view to share."""

import json
from dataclasses import dataclass
from typing import Any

from korg.history import runs
from korg.history.read.describe_runs import describe_run_event
from korg.history.read.describe_travel import describe_travel_event
from korg.history.read.entries import Entry
from korg.ledger import events
from korg.text import one_line

DETAIL_WIDTH = 200

# The argument that says most about a call, whoever made the tool.
_TELLING_ARGS = (
    "command",
    "cmd",
    "pattern",
    "query",
    "path",
    "file_path",
    "url",
    "description",
    "package",
    "reason",
)


@dataclass(frozen=True)
class Description:
    action: str
    detail: str = ""
    # What went wrong, or why there is no result.
    trouble: str = ""

    def __str__(self) -> str:
        trouble = f"({self.trouble})" if self.trouble else ""
        return " ".join(filter(None, (self.action, self.detail, trouble)))


def describe(entry: Entry) -> Description:
    action, detail = _call(entry) if entry.tool else _bookkeeping(entry)
    return Description(one_line(action, 40), _brief(detail), _trouble(entry))


def short_agent(agent: str) -> str:
    """`agent:benjamin@0.2.0` is `benjamin`."""
    name = agent.split(":", 1)[-1]
    return one_line(name.partition("@")[0].partition("#")[0] or agent, 24)


def _call(entry: Entry) -> tuple[str, Any]:
    match entry.tool:
        case events.PROMPT:
            return "prompt", entry.arg("prompt")
        case events.INFERENCE:
            return "model", entry.result("text") or entry.result("error") or entry.arg("model")
        case events.SESSION_COMPLETE:
            return "done", entry.result("summary")
        case runs.LAND if entry.arg("fork"):
            return "land", "a fork's work"
        case runs.LAND:
            return "land", f"candidate {entry.arg('candidate')}"
        case "client" if entry.arg("client"):
            return str(entry.arg("client")), entry.result("output")
        case "check":
            return "check", entry.result("command") or entry.arg("command")
    told = next(filter(None, map(entry.arg, _TELLING_ARGS)), None)
    return str(entry.tool), told or entry.read(entry.args)


def _bookkeeping(entry: Entry) -> tuple[str, Any]:
    body = entry.event.body
    match entry.event.type:
        case events.LEDGER_CREATED:
            return "ledger created", None
        case events.SIGNER_CHANGED:
            return "new signing key", body.get("signer")
        case events.FILES_CHANGED:
            return ("first snapshot" if body.get("first") else "edited outside any step"), None
        case events.REWIND if "redoes" in body:
            return "redo", f"of rewind {body['redoes']}"
        case events.REWIND if "checkpoint" in body:
            return "rewind", f"to {body['checkpoint']} ({body.get('target_seq_id')})"
        case events.REWIND:
            return "rewind", f"to {body.get('target_seq_id')}"
        case events.RESTORE_STARTED:
            return "restore", None
        case events.RESTORE_UNDONE:
            return "restore undone", None
        case events.GAP:
            return "gap", entry.read(body.get("reason"))
    return (
        describe_run_event(entry)
        or describe_travel_event(entry)
        or (
            entry.event.type,
            entry.read(body.get("summary") or body.get("reason")),
        )
    )


def _trouble(entry: Entry) -> str:
    if entry.unclosed == "running":
        return "running"
    if entry.unclosed == "rewound":
        return "its end was rewound"
    if entry.no_snapshot and not entry.is_gap:
        return "no snapshot" if entry.event.success else "failed, no snapshot"
    if entry.is_gap:
        return "gap: never finished" if entry.tool or entry.unclosed else ""
    if entry.event.success:
        unknown = entry.event.result.get("exit_code", 0) is None
        return "exit code unknown" if unknown else ""
    if entry.result("timed_out"):
        return "timed out"
    if entry.result("unfinished"):
        return "no result"
    if entry.result("denied"):
        return "denied"
    code = entry.result("exit_code")
    return f"exit {code}" if type(code) is int and code else "failed"


def _brief(value: Any) -> str:
    if value is None or value == {}:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    lines = (line.strip() for line in text.strip()[: 4 * DETAIL_WIDTH].split("\n"))
    return one_line(" ↵ ".join(filter(None, lines)), DETAIL_WIDTH)
