"""What each hook event does to its session."""

from functools import partial
from pathlib import Path

from korg.capture.hooks.calls import Calls
from korg.capture.hooks.faults import DOOR, Faults, explained
from korg.capture.hooks.payloads import Payload
from korg.capture.hooks.results import outcome_of
from korg.capture.hooks.tools import may_write
from korg.capture.identity import agent_name
from korg.history.project.projects import Project
from korg.history.record.recorder import Recorder
from korg.ledger.events import INFERENCE
from korg.policy import Ruling
from korg.settings import SnapshotSettings
from korg.workspace.scan.folder import Folder

# A longer transcript that korg has not begun to read waits for the turn's stop.
CHEAP_TRANSCRIPT_BYTES = 2**20

_STOPS = ("Stop", "SubagentStop", "SessionEnd")


def record(
    client: str,
    payload: Payload,
    ruling: Ruling,
    project: Project,
    settings: SnapshotSettings,
    faults: Faults,
    folder: Folder | None,
) -> None:
    recorder = Recorder(project, settings, faults.session, None, DOOR, folder)
    calls = Calls(recorder, client, payload)
    sync = partial(_sync, client, payload, project, faults)
    match payload.event:
        case "UserPromptSubmit":
            sync()
            act = calls.prompt
        case "PreToolUse" if ruling.verdict == "deny" and project.lock.is_taken():
            # A long rewind would outlast the client's timeout, and the call would then run.
            # A denial has no snapshot, and does without the transcript's latest turn.
            with project.ledger.lock.held():
                calls.begin(ruling)
            return
        case "PreToolUse":
            sync()
            act = partial(calls.begin, ruling)
        case "PostToolUse" | "PostToolUseFailure":
            act = partial(calls.end, outcome_of(client, payload))
            # Taken from the transcript first, a call with neither id nor start would count twice.
            if payload.tool_use_id or may_write(payload):
                sync()
        case "PostToolBatch":
            act = calls.end_batch
        case _:
            act = partial(_come_to_rest, recorder, calls, client, payload)
    with project.lock.held():
        act()
    if payload.event in _STOPS:
        sync()
    if payload.event in ("Stop", "SessionEnd"):
        recorder.rest()


def _come_to_rest(recorder: Recorder, calls: Calls, client: str, payload: Payload) -> None:
    """Close the steps that can no longer end, and snapshot."""
    if payload.event == "SessionEnd":
        calls.abandon(lambda _: True, "The session ended first.")
    elif payload.event == "SessionStart":
        # Compaction restarts a session in the middle of its work.
        if payload.source != "compact":
            calls.abandon(lambda _: True, "The session was started again.")
    elif payload.event == "Stop" and payload.background_tasks is not None:
        busy = {agent_name(client, str(task.get("id"))) for task in payload.background_tasks}
        calls.abandon(lambda agent: agent not in busy, "The turn stopped first.")
    elif payload.event == "Stop" or payload.agent_id:
        calls.abandon(lambda agent: agent == calls.agent, "The turn stopped first.")
    recorder.look()


def _sync(client: str, payload: Payload, project: Project, faults: Faults) -> None:
    """A transcript that cannot be read costs the model's turns, and never a step."""
    try:
        for named in filter(None, (payload.transcript_path, payload.agent_transcript_path)):
            path = Path(named)
            if path.is_file() and (payload.event in _STOPS or _is_cheap(path, project, faults)):
                from korg.capture.importing import sync_transcript

                sync_transcript(project, client, path, final=payload.event == "SessionEnd")
    except Exception as error:
        faults.note(f"The transcript was not read: {explained(error)}", lasting=True)


def _is_cheap(transcript: Path, project: Project, faults: Faults) -> bool:
    if transcript.stat().st_size <= CHEAP_TRANSCRIPT_BYTES:
        return True
    return project.ledger.last(session=faults.session, tool=INFERENCE) is not None
