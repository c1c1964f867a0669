"""Undoes or redoes for a chat, once for each time that it was typed, and words the result."""

import os
import time
from contextlib import suppress
from functools import partial

from korg.agents.hooks import Hooks
from korg.agents.identity import fingerprint, numbered, prompt_key, session_name
from korg.agents.registry import agent_named
from korg.capture.chat.commands import UNSURE, WAIT_SECONDS, Request
from korg.capture.chat.interrupted import close_interrupted
from korg.capture.chat.lineage import inherited
from korg.capture.chat.reopening import reopen_commands
from korg.capture.hooks import Faults
from korg.durable import replace_file
from korg.errors import KorgError, Refusal
from korg.history.events import Actor, AgentToolCall, StepStarted
from korg.history.project import Project, is_unowned, step_is_running
from korg.history.record import Recorder, recording
from korg.history.restore import (
    VERBS,
    Conflicted,
    NothingRestored,
    Preview,
    TitledOperation,
    Undo,
    apply,
    next_redo,
    snapshot_settings,
    undo_latest,
)
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import SESSION_COMPLETE
from korg.text import count, one_line, well_formed

# Shorter than the hook's wait, so that no restore begins after the user was told of none.
_SECONDS_FOR_LOCK = WAIT_SECONDS / 2
_KEPT_SECONDS = 3600
_SHOWN = 10


def result_of(project: Project, request: Request) -> str:
    """Carries the request out, unless another delivery of it did. Both get the same words."""
    name = fingerprint([request.session_id, request.command, request.turn or os.urandom(8).hex()])
    saved = project.path / "cache/chat/results" / name
    with project.lock.held_within(_SECONDS_FOR_LOCK) as is_free:
        if not is_free:
            return f"Other work on the project kept korg busy, so this hook did nothing. {UNSURE}"
        with suppress(OSError):
            return saved.read_text(encoding="utf-8")
        result = well_formed(_attempt(project, request, name))
        with suppress(OSError):
            replace_file(saved, result.encode())
            for old in saved.parent.iterdir():
                if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    old.unlink()
        return result


def _attempt(project: Project, request: Request, name: str) -> str:
    """The result in words, also if the request is refused or fails."""
    faults = Faults(f"{request.client} `{request.command}`")
    faults.project, faults.session = project, session_name(request.client, request.session_id)
    with faults.caught():
        try:
            return "\n".join(_restore(project, request, faults.session, name))
        except KorgError as error:
            lines = [error.message]
            if isinstance(error, Conflicted):
                lines += [f"  {conflict}" for conflict in error.conflicts[:_SHOWN]]
            if isinstance(error, NothingRestored):
                lines += [remark.sentence for remark in error.preview.warnings()]
            return "\n".join([*lines, *([f"In a terminal: {error.hint}"] if error.hint else [])])
    faults.settle()
    return f"{faults.noted[-1]}\n{UNSURE}"


def _restore(project: Project, request: Request, session: str, name: str) -> list[str]:
    is_undo = request.command.endswith("undo")
    own_session = f"{'undo' if is_undo else 'rewind'}-{name}"
    # The ledger decides this, so neither a crash nor a deleted cache lets it happen twice.
    if done := project.ledger.last(session=own_session):
        return [f"This `{request.command}` has already run (event {done.seq}). {UNSURE}"]
    _require_typed(project, agent_named(request.client, "hooks").hooks, request, session)
    _end_turn(project, request, session)
    carry_out = partial(_carry_out, project, own_session)
    if is_undo:
        chat = inherited(project, session) | {session: MAX_SAFE_INTEGER}
        return undo_latest(project, carry_out, chat=chat)
    return carry_out(project, next_redo(project, session))


def _carry_out(
    project: Project, session: str, folder: Project, operation: TitledOperation
) -> list[str]:
    is_undo = session.startswith("undo")
    # A chat cannot ask, so it refuses what needs a yes.
    unasked = (
        operation.require_unshared if isinstance(operation, Undo) and operation.prompt else None
    )
    title = one_line(operation.title(folder).text)
    with recording(folder, snapshot_settings(folder)[0], session, Actor.HOOK) as recorder:
        event, shown = apply(recorder, operation, Actor.HOOK, last_check=unasked)
    lines = [remark.sentence for remark in shown.warnings()]
    lines.append(title if folder is project else f"{title} (in {one_line(str(folder.root))})")
    lines += [*_rows(shown), *(remark.sentence for remark in shown.notes(_SHOWN))]
    restored = f"Restored {count(len(shown.plan.paths), 'path')}"
    if shown.unrestored:
        lines.append(f"{restored}; {len(shown.unrestored):,} cannot be restored.")
    else:
        lines.append(f"✓ {restored}." + " `korg redo` takes this back." * is_undo)
    commands = reopen_commands(folder, event)
    return lines + [f"To reopen the conversation before it: {each.command}" for each in commands]


def _rows(shown: Preview) -> list[str]:
    lines = []
    for noun, rows in shown.listed_paths(_SHOWN).items():
        for kind, path, flag in rows[:_SHOWN]:
            remark = f" ({flag.sentence})" if flag else ""
            lines.append(f"  {VERBS[kind]} {one_line(path, 200)}{remark}")
        if more := len(rows[_SHOWN:]):
            lines.append(f"  … and {count(more, f'more {noun}')}")
    return lines


def _require_typed(project: Project, hooks: Hooks, request: Request, session: str) -> None:
    """Refuses a prompt that an agent may have sent: it scheduled one, or is starting a client."""
    ledger = project.ledger
    running = (
        StepStarted.of(start, ledger)
        for start in ledger.open_steps()
        if start.type == StepStarted.TYPE and step_is_running(project, start)
    )
    calls: list[StepStarted | AgentToolCall] = [
        start for start in running if start.agent != Actor.EXEC
    ]
    for tool in hooks.prompters:
        calls += AgentToolCall.find(ledger, session=session, tool=tool)
    for call in calls:
        if request.command in str(call.args):
            raise Refusal(
                f"An agent may have sent this prompt (step {call.event.seq}), "
                "so nothing was changed.",
                f"`{request.command}` works there.",
            )


def _end_turn(project: Project, request: Request, session: str) -> None:
    """Closes the steps that an interrupted turn left open. A turn that goes on is refused."""
    ledger, agent = project.ledger, agent_named(request.client, "hooks").agent_name()
    opening = numbered(prompt_key("", request.turn), 1)
    prompt = ledger.last(session=session, source_id=opening)
    stop = ledger.last(session=session, tool=SESSION_COMPLETE)
    if prompt and not (stop and stop.seq > prompt.seq):
        raise Refusal("The agent is still at work, so nothing was changed. Stop it first.")
    close_interrupted(project, session)
    recorder = Recorder(project, snapshot_settings(project)[0], session, None, Actor.HOOK)
    for start in ledger.open_steps():
        is_ours = start.session == session and is_unowned(start)
        if is_ours and StepStarted.of(start, ledger).agent == agent:
            recorder.close_unended(start, "The next prompt came first.")
