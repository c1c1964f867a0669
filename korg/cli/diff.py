"""`korg diff`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from korg.cli.context import reading, settings_for
from korg.cli.options import AsJson, argument, flag
from korg.cli.output import emit_json, err, out
from korg.cli.render.patches import changes_json, show_changes, show_stat, write_patch
from korg.cli.render.progress import SnapshotProgress
from korg.errors import KorgError
from korg.history.forks import present_of
from korg.history.project import Project, fork_origin, open_fork
from korg.history.read import changes_in, require_undropped, state_after
from korg.history.record import project_folder
from korg.history.restore import seq_named
from korg.text import count, one_line
from korg.workspace.objects import JoinedStore
from korg.workspace.trees import Snapshot


@dataclass(frozen=True)
class _Side:
    project: Project
    snapshot: Snapshot
    # A seq, a folder, "base", or None for the project's own folder now.
    name: int | str | None


def command(
    a: str | None = argument("A", "From just after this step. In a fork, default: its base."),
    b: str | None = argument("B", "To just after this one. Default: the folder now."),
    stat: bool = flag("--stat", "Only paths and line counts."),
    as_json: AsJson = False,
) -> None:
    """Compare the files at two steps, or at one step and now.

    A checkpoint or a fork's folder can stand for a step. `korg diff DIR` goes from this folder to
    the fork. In a pipe it writes a patch that `git apply` accepts.
    """
    with reading() as project:
        before, after = _sides(project, a, b)
        store = before.project.store
        if after.project.path != before.project.path:
            store = JoinedStore(store, after.project.store)
        changes = changes_in(store, before.snapshot, after.snapshot)
        if as_json:
            found = changes_json(store, changes, patches=not stat)
            span = {"from": before.name, "to": after.name}
            emit_json(span | {"paths": [c.path for c in changes], "changes": found})
        elif not changes:
            err.print("No file differs.")
        elif stat:
            show_stat(store, changes)
        elif out.is_terminal:
            words = one_line(f"from {before.name or 'now'} to {after.name or 'now'}")
            out.print(f"{count(len(changes), 'file')} changed {words}", style="dim")
            show_changes(store, changes)
        else:
            write_patch(store, changes)


def _sides(project: Project, a: str | None, b: str | None) -> tuple[_Side, _Side]:
    first = None if a is None else _side(project, a)
    if first and b is not None:
        return first, _side(project, b)
    if first and isinstance(first.name, int):
        return first, _now(project)
    if first and first.project.path != project.path:
        return _now(project), first
    if not (origin := fork_origin(project)):
        raise KorgError("Name a step to compare with.", "For example: korg diff 12")
    now = _now(project)
    return _Side(project, replace(now.snapshot, tree=origin.base), "base"), now


def _side(project: Project, word: str) -> _Side:
    """A checkpoint wins over a folder of the same name, which `./` picks out."""
    try:
        seq = seq_named(project, word)
    except KorgError:
        if "/" not in word and not os.path.isdir(word):
            raise
        with open_fork(Path(word)) as fork:
            return _Side(fork, present_of(fork), str(fork.root))
    state = state_after(project, seq)
    require_undropped(project, seq, state)
    return _Side(project, state, seq)


def _now(project: Project) -> _Side:
    if fork_origin(project) and project.root.is_dir() and not project.pulled:
        return _Side(project, present_of(project), None)
    folder = project_folder(project, settings_for(project.root).snapshot)
    with SnapshotProgress() as progress, project.lock.held():
        return _Side(project, folder.snapshot(progress), None)
