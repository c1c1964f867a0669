"""Opens the recording session in which a restore, a checkpoint or a fork is made."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from korg.errors import KorgError
from korg.history.events import Actor
from korg.history.project import Project
from korg.history.read import snapshot_of
from korg.history.record import Recorder, new_session, recording
from korg.settings import Settings, SnapshotSettings, load_settings
from korg.workspace.trees import read_meta


def session_of(
    project: Project, kind: str, by: Actor = Actor.CLI
) -> AbstractContextManager[Recorder]:
    """A new session whose name starts with `kind`. Broken settings files do not stop it."""
    return recording(project, snapshot_settings(project)[0], new_session(kind), by)


def snapshot_settings(
    project: Project, load: Callable[[Path], Settings] = load_settings
) -> tuple[SnapshotSettings, Exception | None]:
    """The settings for snapshots, or else those of the last snapshot and what went wrong.

    The step to take back may be the one that broke korg.toml.
    """
    try:
        return load(project.root).snapshot, None
    except (KorgError, OSError) as error:
        last = project.ledger.last(snapshot_of=project.folder_id)
        if last is None:
            return SnapshotSettings(), error
        return SnapshotSettings(read_meta(project.store, snapshot_of(last)).include), error
