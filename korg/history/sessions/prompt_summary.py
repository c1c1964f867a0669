"""The one summary of a prompt that every view shows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import Struct

from korg.errors import KorgError
from korg.history.events import (
    EXEC,
    AgentToolCall,
    InferenceResult,
    SessionResult,
    lacks_the_change,
)
from korg.history.project import Project
from korg.history.read import Entry
from korg.history.sessions.cost import Cost
from korg.history.sessions.prompt_steps import Standing, check_in, effects_of
from korg.history.sessions.prompts import Check, Prompt, StepEffect, is_sub_agent, opens_prompt
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.confinement import Confinement
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE, Event
from korg.ledger.ledger import Ledger
from korg.text import count
from korg.workspace.trees import Change

if TYPE_CHECKING:
    from korg.workspace.trees import Patch

_LAST_EVENTS = 20
# The results that do not follow "1 check" as they are.
_IN_WORDS = {
    "unconfirmed": "ran without a clear result",
    "no tests ran": "ran no tests",
    "unavailable": "could not run",
}


class PromptFile(Struct, frozen=True):
    """A file that a prompt left different."""

    path: str
    # `added`, `modified` or `deleted`.
    status: str
    added: int = 0
    removed: int = 0
    # Only its name is shown: it is ignored by git, outside the project, or no longer stored.
    private: bool = False
    # More than one if somebody else edited the file between the prompt's steps.
    changes: list[Change] = []


class PromptSummary(Struct, frozen=True):
    """The keys of `korg prompts --json`."""

    # Its number in `korg log`. For a `korg exec` that has ended, that is the end.
    seq: int
    session: str
    agent: str | None
    # `prompt`, `exec` or `run`.
    kind: str
    text: str
    # The agent's last message.
    answer: str | None
    # korg's own account of how a run ended.
    outcome: str | None
    began: str | None
    # From the prompt to the last step or model call for it.
    duration_ms: int
    paths: list[str]
    files: list[PromptFile]
    added: int
    removed: int
    checks: list[Check]
    checks_passed: int
    checks_failed: int
    steps: int
    model_calls: int
    tokens: int | None
    # At list price. None unless every model call has one; `cost` then has the part that is known.
    cost_usd: float | None
    cost: Cost
    # An undo or a rewind took back all that it changed, or only some of it.
    undone: bool
    partly_undone: bool
    # Some of its changes stand, and korg has snapshots of them.
    undoable: bool
    imported: bool
    # Where a run's commands ran.
    sandboxes: list[Confinement] = []

    def checks_in_words(self) -> str:
        """Such as "3 checks: 1 failed, 2 passed", with the latest result last. Empty if none."""
        results = Counter(_IN_WORDS.get(c.result, c.result) for c in reversed(self.checks))
        if len(results) == 1:
            return f"{count(len(self.checks), 'check')} {next(iter(results))}"
        parts = [f"{number} {result}" for result, number in reversed(results.items())]
        return f"{len(self.checks)} checks: {', '.join(parts)}" if parts else ""

    def time_in_words(self) -> str:
        """Such as "42s", "3m 05s" or "1h 20m"."""
        minutes, seconds = divmod(round(self.duration_ms / 1000), 60)
        if minutes >= 60:
            return f"{minutes // 60}h {minutes % 60:02}m"
        return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s" if seconds else "<1s"


def summarise_prompt(
    project: Project, prompt: Prompt, standing: Standing | None = None, *, brief: bool = False
) -> PromptSummary:
    """The summary as the prompt stands now. Several calls may share one `standing`.

    A `brief` one is for a list, and may lack the answer and the commands of the checks.
    """
    ledger, entry = project.ledger, prompt.entry
    standing = standing or Standing(ledger, prompt.seq)
    effects = effects_of(project, prompt)
    changing = [each for each in effects if each.changed_files]
    if changing and changing[-1].seq not in prompt.ends.values():
        # What `korg apply` landed takes the place of a landing that was taken back.
        changing = [*standing.left(changing[:-1]), changing[-1]]
    left = standing.left(changing)
    # A prompt that was rewound whole still shows what it had done.
    is_live, is_undone = standing.timeline.is_live, standing.is_undone
    live = [each for each in changing if is_live(each.seq) or not is_undone(each.seq)]
    files = _files(project, prompt, live or changing)
    checks = [each.check for each in effects if each.check]
    if prompt.kind:
        checks = [check for check in checks if not lacks_the_change(ledger.event(check.seq))]
        # Alone, a pass of the unchanged code would read as a pass of the run's work.
        if all(_is_passed_baseline(ledger, check) for check in checks):
            checks = []
    if not brief:
        # The cache keeps no command.
        checks = [c if c.command else check_in(ledger.event(c.seq)) or c for c in checks]
    results = Counter(check.result for check in checks)
    cost, began = prompt.bill.cost(ledger), (entry.start or entry.event).timestamp
    rewound = prompt.restorable and standing.is_undone(prompt.seq)
    return PromptSummary(
        seq=entry.seq,
        session=entry.event.session,
        agent="korg" if prompt.kind == "campaign" else prompt.agent,
        kind="exec" if entry.tool == EXEC else "run" if prompt.kind else "prompt",
        text=prompt.text,
        answer=None if brief else _answer(ledger, prompt),
        outcome=prompt.end.result_as(SessionResult).summary if prompt.kind and prompt.end else None,
        began=began,
        duration_ms=_between(began, prompt.worked_until),
        paths=[file.path for file in files],
        files=files,
        added=sum(file.added for file in files),
        removed=sum(file.removed for file in files),
        checks=checks,
        checks_passed=results["passed"],
        checks_failed=results["failed"],
        steps=prompt.counts.steps,
        model_calls=prompt.counts.model_calls,
        tokens=prompt.counts.tokens,
        cost_usd=cost.usd,
        cost=cost,
        undone=not left if changing else rewound,
        partly_undone=0 < len(left) < len(changing) or any(e.seq in standing.cut for e in left),
        undoable=bool(left),
        imported=not prompt.restorable,
        sandboxes=list(prompt.sandboxes),
    )


def patch_of(project: Project, file: PromptFile) -> "Patch":
    """The prompt's diff of one file, without the edits of others. A private file's is empty."""
    from korg.workspace.trees import Patch, patch

    parts = [patch(project.store, change) for change in file.changes]
    return Patch(
        "".join(part.text for part in parts),
        sum(part.added for part in parts),
        sum(part.removed for part in parts),
        any(part.binary for part in parts),
        next((part.absent for part in parts if part.absent), None),
    )


def cancel_out(effects: list[StepEffect]) -> bool:
    """Whether the steps are known to have left each file as they found it."""
    changes: dict[str, list[Change]] = defaultdict(list)
    for effect in effects:
        if effect.unshown or effect.unknown or effect.running:
            return False
        for change in effect.changes:
            changes[change.path].append(change)
    return not any(map(_joined, changes.values()))


def _is_passed_baseline(ledger: Ledger, check: Check) -> bool:
    return check.result == "passed" and ledger.event(check.seq).tag("worker") == "baseline"


def _files(project: Project, prompt: Prompt, effects: list[StepEffect]) -> list[PromptFile]:
    changes: dict[str, list[Change]] = defaultdict(list)
    statuses: dict[str, list[str]] = defaultdict(list)
    for effect in effects:
        for change in effect.changes:
            changes[change.path].append(change)
            statuses[change.path].append(change.status)
        for path, status in effect.unshown.items():
            statuses[path].append(status)
    unshown = {path for effect in effects for path in effect.unshown}
    files, known, prompt.line_counts = [], prompt.line_counts, {}
    for path, (first, *later) in sorted(statuses.items()):
        last = later[-1] if later else first
        status = "deleted" if last == "deleted" else "added" if first == "added" else "modified"
        if path in unshown:
            if (first, last) != ("added", "deleted"):
                files.append(PromptFile(path, status, private=True))
        elif joined := _joined(changes[path]):
            file = PromptFile(path, status, private=True)
            # gc may have dropped a version.
            with suppress(KorgError):
                if (counts := known.get(tuple(joined))) is None:
                    lines = patch_of(project, PromptFile(path, status, changes=joined))
                    counts = lines.added, lines.removed
                prompt.line_counts[tuple(joined)] = counts
                file = PromptFile(path, status, *counts, changes=joined)
            files.append(file)
    return files


def _joined(changes: Iterable[Change]) -> list[Change]:
    """One file's changes, of which those that follow from each other become one."""
    # Each side is a blob's id and its mode.
    stretches: list[list[tuple[str | None, str | None]]] = []
    for change in changes:
        path = change.path
        before = change.before, change.before_mode if change.before else None
        after = change.after, change.after_mode if change.after else None
        # Steps that ran at the same time start from the same version.
        if stretches and before in stretches[-1]:
            stretches[-1].append(after)
        else:
            stretches.append([before, after])
    ends = ((each[0], each[-1]) for each in stretches if each[0] != each[-1])
    return [
        Change(path, "deleted" if not b else "modified" if a else "added", a, b, a_mode, b_mode)
        for (a, a_mode), (b, b_mode) in ends
    ]


def early_answer(ledger: Ledger, start: Event) -> str | None:
    """A prompt's answer from its last few events alone, for a view that has yet to sum it up."""
    # An imported event's place in the ledger does not say which prompt it answers.
    if start.tool != PROMPT or start.imported:
        return None
    session, prompt = start.session, Prompt(start.seq, Entry(start, ledger=ledger))
    later = ledger.find(session=session, tool=PROMPT, after=start.seq)
    ends = (each.seq - 1 for each in later if opens_prompt(Entry(each)))
    through = next(ends, MAX_SAFE_INTEGER)
    latest = ledger.find(session=session, after=start.seq, through=through, newest_first=True)
    for event in reversed(list(islice(latest, _LAST_EVENTS))):
        if event.tool not in (INFERENCE, SESSION_COMPLETE) or event.imported:
            continue
        call = Entry(event, ledger=ledger).body.read_as(AgentToolCall)
        if event.tool == INFERENCE:
            prompt.bill.seqs.append(event.seq)
        elif call.result_as(SessionResult).answer or prompt.kind:
            prompt.answered = prompt.end = call
    return _answer(ledger, prompt)


def _answer(ledger: Ledger, prompt: Prompt) -> str | None:
    if prompt.kind:
        report = prompt.end.result_as(SessionResult) if prompt.end else SessionResult()
        return report.answer or report.claim
    for seq in reversed(prompt.bill.seqs):
        if prompt.answered and seq < prompt.answered.event.seq:
            break
        entry = Entry(ledger.event(seq), ledger=ledger)
        if is_sub_agent(entry):
            continue
        if text := entry.body.read_as(AgentToolCall).result_as(InferenceResult).text:
            return text
    return prompt.answered.result_as(SessionResult).answer if prompt.answered else None


def _between(first: str | None, last: str | None) -> int:
    """Milliseconds from one timestamp to another, or 0 if either cannot be read."""
    with suppress(ValueError, TypeError):
        span = datetime.fromisoformat(last or "") - datetime.fromisoformat(first or "")
        return max(round(span.total_seconds() * 1000), 0)
    return 0
