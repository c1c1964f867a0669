"""Records one hook event in its session, with whatever is new in the client's transcript."""

from functools import partial
from pathlib import Path

from korg.agents.hooks import Hooks, Payload
from korg.capture.hooks.calls import Calls
from korg.capture.hooks.faults import Faults, explained
from korg.history.events import Actor
from korg.history.project import Project
from korg.history.record import Recorder
from korg.ledger.events import INFERENCE
from korg.policy import Ruling
from korg.settings import SnapshotSettings
from korg.workspace.scan import Folder

# A longer transcript that korg has not begun to read waits for the turn's stop.
CHEAP_TRANSCRIPT_BYTES = 2**20

_STOPS = ("stop", "sub_agent_stop", "session_end")


def record(
    hooks: Hooks,
    payload: Payload,
    ruling: Ruling,
    project: Project,
    settings: SnapshotSettings,
    faults: Faults,
    folder: Folder | None,
) -> None:
    recorder = Recorder(project, settings, faults.session, None, Actor.HOOK, folder)
    calls = Calls(recorder, hooks, payload)
    sync = partial(_sync, hooks, payload, project, faults)
    match payload.event:
        case "prompt":
            sync()
            act = calls.prompt
        case "call_start" if ruling.verdict == "deny" and project.lock.is_taken():
            # A long rewind would outlast the client's timeout, and the call would then run.
            # A denial has no snapshot, and does without the transcript's latest turn.
            with project.ledger.lock.held():
                calls.begin(ruling)
            return
        case "call_start":
            sync()
            act = partial(calls.begin, ruling)
        case "call_end":
            act = partial(calls.end, hooks.outcome(payload))
            # Taken from the transcript first, a call with neither id nor start would count twice.
            if payload.tool_use_id or hooks.may_write(payload):
                sync()
        case "batch_end":
            act = calls.end_batch
        case _:
            act = partial(_close_steps, recorder, calls, hooks, payload)
    with project.lock.held():
        act()
    if payload.event in _STOPS:
        sync()
    if payload.event in ("stop", "session_end"):
        recorder.rest()


def _close_steps(recorder: Recorder, calls: Calls, hooks: Hooks, payload: Payload) -> None:
    """Close the steps that can no longer end, and snapshot."""
    if payload.event == "session_end":
        calls.abandon(lambda _: True, "The session ended first.")
    elif payload.event == "session_start":
        # Compaction restarts a session in the middle of its work.
        if payload.source != "compact":
            calls.abandon(lambda _: True, "The session was started again.")
    elif payload.event == "stop" and payload.background_tasks is not None:
        busy = {hooks.agent.agent_name(str(task.get("id"))) for task in payload.background_tasks}
        calls.abandon(lambda agent: agent not in busy, "The turn stopped first.")
    elif payload.event == "stop" or payload.agent_id:
        calls.abandon(lambda agent: agent == calls.agent, "The turn stopped first.")
    recorder.look()


def _sync(hooks: Hooks, payload: Payload, project: Project, faults: Faults) -> None:
    """Imports what is new in the transcripts. A failure loses model calls, and never a step."""
    if "transcripts" not in hooks.agent.parts:
        return
    try:
        for named in filter(None, (payload.transcript_path, payload.agent_transcript_path)):
            path = Path(named)
            if path.is_file() and (payload.event in _STOPS or _is_cheap(path, project, faults)):
                from korg.capture.importing import sync_transcript

                sync_transcript(project, hooks.agent, path, final=payload.event == "session_end")
    except Exception as error:
        faults.note(f"The transcript was not read: {explained(error)}", lasting=True)


def _is_cheap(transcript: Path, project: Project, faults: Faults) -> bool:
    if transcript.stat().st_size <= CHEAP_TRANSCRIPT_BYTES:
        return True
    return project.ledger.last(session=faults.session, tool=INFERENCE) is not None
