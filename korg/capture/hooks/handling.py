"""Handles one delivery of a hook, from the client's JSON to the answer. No fault escapes.

The client is the agent's program, such as Claude Code. A delivery is one run of the hook by it.
A client that loads another's hook file is recorded under its own name, where the other is set up.
"""

import json
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from msgspec import convert
from msgspec.structs import replace

from korg.agents.hooks import PROBE, Hooks, Payload, parsed
from korg.agents.identity import session_name
from korg.agents.registry import caller_of_hook
from korg.capture.hooks.faults import Faults, explained
from korg.capture.hooks.locating import bind, is_left_to_own_hook, project_for
from korg.capture.hooks.notices import is_news, lost_history, remedy
from korg.capture.hooks.refusing import Oversized, refuse
from korg.capture.resident import REFUSED
from korg.errors import KorgError
from korg.history.events import Actor, Gap
from korg.history.project import (
    Project,
    current_folder,
    follow_move,
    former_history,
    is_enrolled,
    note_folder,
    note_set_up,
    project_at,
    root_around,
)
from korg.history.read import left_behind, pause_at, started_afresh
from korg.ledger.events import NO_SESSION
from korg.settings import SnapshotSettings, load_settings
from korg.text import one_line

if TYPE_CHECKING:
    from korg.workspace.scan import Folder

# A hook is given 60 s. A snapshot that takes longer than this goes on in the background.
_SNAPSHOT_SECONDS = 30
# The events at which a client shows a hook's message.
_SHOWN = ("session_start", "prompt", "call_start", "stop")
_OPENING = ("session_start", "prompt")


def handle(
    client: str, data: bytes, *, everywhere: bool = False, delivery: str | None = None
) -> str:
    """Record what `data` reports, and return what to print. `everywhere` is `--global`.

    A `delivery` id means that the installed hook got no answer from a resident, so one is started.
    """
    faults, told, goes_on, payload = Faults(client), "", False, None
    with faults.caught():
        try:
            hooks = caller_of_hook(client, data).hooks
            payload = read_payload(hooks, data, delivery)
        except Oversized as oversized:
            told = refuse(hooks, data, oversized, faults, everywhere)
            with faults.project or nullcontext():
                faults.settle()
            return told
        except KorgError:
            # A client starts its hooks in the agent's folder.
            with suppress(KorgError):
                faults.project = project_for(client, current_folder(), NO_SESSION, everywhere)
            raise
        if payload is None:
            return ""
        if payload.event == "probe":
            return _probe(payload)
        faults.hook = f"{client} {payload.hook_event_name}"
        faults.session = session_name(hooks.agent.name, payload.session_id)
        if is_left_to_own_hook(client, hooks.agent, payload.folder, faults.session):
            return ""
        if hooks.is_chat_command(payload):
            return hooks.block(f"korg: {_chat_command(client, hooks, payload, faults, everywhere)}")
        former = None
        if payload.event in _OPENING:
            follow_move(payload.folder)
            former = left_behind(root_around(payload.folder)) if everywhere else None
        faults.project = project_for(client, payload.folder, faults.session, everywhere)
        if faults.project:
            told = deliver(hooks, payload, faults.project, faults)
            goes_on = payload.event != "session_end"
            if former:
                told = _tell(
                    hooks, told, faults, {"history": started_afresh(former, faults.project)}
                )
        elif payload.event in _OPENING and (lost := lost_history(client, payload.folder)):
            told = _tell(hooks, told, faults, {"history": f"Nothing is being recorded. {lost}"})
    if payload and payload.event in _SHOWN and faults.failure:
        error, words = faults.failure
        mend = remedy(error, client)
        failed = f"This session is not fully recorded: {words.removesuffix('.')}. {mend}"
        told = _tell(hooks, told, faults, {mend: failed})
    with suppress(Exception), faults.project or nullcontext():
        faults.settle()
    if delivery and goes_on and faults.project:
        with suppress(Exception):
            from korg.capture.resident import start

            start(faults.project)
    return told


def _chat_command(
    client: str, hooks: Hooks, payload: Payload, faults: Faults, everywhere: bool
) -> str:
    """The result of `korg undo` or `korg redo` in words. No fault lets the prompt go on."""
    with faults.caught():
        from korg.capture.chat import run_command

        project = project_for(client, payload.folder, faults.session, everywhere)
        if project is None:
            return f"{hooks.agent.title} is not recorded in this folder, so nothing was changed."
        with project:
            return run_command(hooks, payload, project)
    with suppress(Exception):
        faults.settle()
    return f"{faults.noted[-1]} `korg doctor` says how to mend it."


def read_payload(hooks: Hooks, data: bytes, delivery: str | None = None) -> Payload | None:
    """Parses the client's JSON. Returns None for an event that korg has no use for.

    A payload with no id or time of its own gets `delivery` as its time. The direct hook can then
    tell whether a resident recorded it before it died.
    """
    if data.startswith(REFUSED):
        raise Oversized(data.removeprefix(REFUSED).partition(b"\n")[0].decode(errors="replace"))
    try:
        fields = convert(parsed(data), dict)
        if fields.get("hook_event_name") == PROBE:
            return convert(fields | {"event": "probe"}, Payload)
        if (payload := hooks.parse(fields)) is None:
            return None
    except RecursionError:
        raise Oversized("holds a text of JSON that nests too deeply") from None
    except (ValueError, KeyError, TypeError) as error:
        raise KorgError(f"The input is not a hook's JSON ({error}).") from None
    if not payload.session_id:
        raise KorgError("The input names no session.")
    if payload.event in ("call_start", "call_end") and not payload.tool_name:
        raise KorgError("The input names no tool.")
    turn = payload.turn_id if payload.event == "prompt" else None
    has_id = payload.timestamp or payload.tool_use_id or turn
    if delivery and not has_id and payload.event != "batch_end":
        payload = replace(payload, timestamp=delivery)
    return replace(payload, delivery=delivery) if payload.event == "prompt" else payload


def deliver(
    hooks: Hooks,
    payload: Payload,
    project: Project,
    faults: Faults,
    watched_folder: "Callable[[Project, SnapshotSettings], Folder | None] | None" = None,
) -> str:
    """Checks the policy, records the payload and returns the answer, even if recording fails."""
    # Imported here, so that a broken installation is a fault that gets logged.
    from korg.capture.hooks.rulings import rule
    from korg.policy import Ruling

    guards, note = [project], ""
    if payload.event in ("call_start", "call_end"):
        with faults.caught():
            guards += _folders_of(hooks.paths_read(payload), payload, project)
            guards += (written := _folders_of(hooks.paths_written(payload), payload, project))
            # A file tool's step belongs to the worktree that it writes into.
            project = written[0] if len(written) == 1 else project
    settings, ruling = load_settings(project.root, forgiving=True), Ruling("allow")
    for problem in settings.unreadable:
        faults.note(problem, lasting=True)
    if payload.event == "call_start":
        with faults.caught():
            for each in dict.fromkeys(guards):
                own = settings if each is project else load_settings(each.root, forgiving=True)
                found = rule(hooks, payload, own.policy, each.root)
                ruling = found if ruling.verdict == "allow" or found.verdict == "deny" else ruling
    with faults.caught():
        from korg.capture.hooks.session import HookRecorder
        from korg.history.record import Recorder

        bind(project, faults.session, has_ended=payload.event == "session_end")
        folder = watched_folder(project, settings.snapshot) if watched_folder else None
        recorder = Recorder(
            project, settings.snapshot, faults.session, None, Actor.HOOK, folder, settings.store
        )
        recorder.folder.patience = float(
            os.environ.get("KORG_HOOK_SNAPSHOT_SECONDS") or _SNAPSHOT_SECONDS
        )
        recording = HookRecorder(recorder, hooks, payload, faults)
        recording.record(ruling)
        note = recording.note
    # An answer of "allow" would skip the client's own permission prompt.
    told = (
        "" if ruling.verdict == "allow" else hooks.answer(ruling.verdict, f"korg: {ruling.reason}")
    )
    told = hooks.with_note(told, payload, note) if note else told
    if payload.event not in _SHOWN or not hooks.message_key:
        return told
    typos = " ".join(settings.unreadable + settings.misspelt)
    news = {typos: typos}
    # A fault here is one that recording has met too.
    with suppress(KorgError, OSError):
        if payload.event in _OPENING:
            note_folder(project.path)
            if is_enrolled(project, hooks.agent.name):
                note_set_up(project, hooks.agent.name)
        # A denial or a question must not wait for a busy ledger.
        if ruling.verdict == "allow" and (pause := pause_at(project.ledger)):
            news |= _of_pause(project, pause, payload)
    return _tell(hooks, told, faults, news, former_history(project, once=True))


def _of_pause(project: Project, pause: Gap, payload: Payload) -> dict[str, str]:
    """The news of a pause. A background snapshot's progress is news at every prompt and stop."""
    from korg.history.record import background_snapshot

    if stored := background_snapshot(project):
        occasion = "" if payload.event == "call_start" else os.urandom(8).hex()
        return {f"storing {pause.event.seq} {occasion}": str(stored)}
    return {
        f"paused {pause.reason}": (
            f"Snapshots have stopped, so steps cannot be undone. {pause.reason} "
            f"{pause.paused_until} `korg status` shows whether they have resumed."
        )
    }


def _tell(
    hooks: Hooks, answer: str, faults: Faults, news: dict[str, str], also: str | None = None
) -> str:
    """`answer`, with the words on each subject of `news` that the session has not been told of."""
    fresh = [words for about, words in news.items() if words and is_news(faults.session, about)]
    message = one_line(" ".join(filter(None, [also, *fresh])), 2000)
    return hooks.with_message(answer, f"korg: {message}") if message else answer


def _folders_of(paths: list[str], payload: Payload, project: Project) -> list[Project]:
    """The history's folders that hold the paths which a call names."""
    from korg.history.record import folders_holding
    from korg.workspace.scan import places_of

    return folders_holding(project, places_of(paths, payload.folder))


def _probe(payload: Payload) -> str:
    """Load all that a hook needs and open the store, recording nothing."""
    try:
        import korg.capture.hooks.rulings
        import korg.capture.hooks.session  # noqa: F401
        from korg.history.sessions import coverage

        if project := project_at(root_around(payload.folder)):
            with project:
                load_settings(project.root)
                if damage := project.ledger.damage():
                    raise KorgError(f"The ledger is damaged: {damage}.")
                coverage(project)
    except Exception as error:
        return json.dumps({"korg": explained(error)})
    return json.dumps({"korg": "ok"})
