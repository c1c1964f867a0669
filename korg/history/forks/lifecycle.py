"""Makes a fork, a new folder as the project was at an event, and discards one.

A fork has a history of its own. That outlasts its folder, so a rewind brings the files back.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from korg.durable import Lock, temp_for
from korg.errors import KorgError, Refusal
from korg.history.events import Actor, Candidate, ForkCreated, ForkDiscarded, Forked, RunStarted
from korg.history.project import (
    Project,
    attach_store,
    detach_store,
    enrol,
    enrolled_clients,
    fork_origin,
    is_running,
    may_be_project,
    new_project,
    parent_of,
    project_at,
    reference,
    remove_store,
    step_is_running,
)
from korg.history.read import require_undropped, state_at
from korg.history.record import Recorder, within_limits
from korg.history.restore import session_of, snapshot_settings, target_after
from korg.ledger.events import Event
from korg.spelling import real_path
from korg.text import some
from korg.workspace.git import remove_all
from korg.workspace.objects import EMPTY_TREE, copy_objects, erased_ids, is_withheld
from korg.workspace.paths import covers
from korg.workspace.rebuildable import is_noise
from korg.workspace.restore import plan_restore, restore
from korg.workspace.scan import Folder
from korg.workspace.trees import (
    Meta,
    Permissions,
    Snapshot,
    is_forgotten,
    private_paths,
    read_meta,
    with_tree,
    write_snapshot,
)


@dataclass(frozen=True)
class ForkSource:
    """What a fork is made from."""

    event: Event
    snapshot: Snapshot
    # The fork's files: the snapshot's, or a candidate's.
    tree: str
    # For a worktree or a candidate, what its run began with, so that its work is applied too.
    base: str
    # In a pulled history, the files that its push left out.
    withheld: tuple[str, ...] = ()
    # The files that it lacks, because `korg forget` erased their versions.
    forgotten: tuple[str, ...] = ()


def create_fork(project: Project, seq: int | None, folder: Path, by: Actor = Actor.CLI) -> Project:
    """Fork at `seq`, or as the folder is now, and record that in the project."""
    if project.pulled:
        with new_fork(project, source_at(project, seq), folder) as fork:
            return fork
    with session_of(project, "fork", by) as recorder:
        return fork_from(recorder, source_of(recorder, seq), folder)


def source_of(recorder: Recorder, seq: int | None) -> ForkSource:
    if seq is not None:
        return source_at(recorder.project, seq)
    if recorder.folder.is_gone():
        raise KorgError(f"The folder {recorder.folder.root} is gone.", "Name a step with --seq N.")
    with recorder.project.lock.held():
        now = recorder.observe_or_refuse("No fork was made.")
        event = next(recorder.ledger.find(snapshot_of=recorder.folder_id, newest_first=True))
    return ForkSource(event, now, now.tree, now.tree)


def source_at(project: Project, seq: int | None) -> ForkSource:
    """What a fork at `seq` is made from. The default is the project's latest snapshot."""
    ledger = project.ledger
    if seq is None:
        latest = ledger.last(snapshot_of=ledger.folder_id)
        seq = latest.seq if latest else 1
    event = ledger.event(seq)
    if event.imported:
        try:
            target_after(ledger, seq)
        except Refusal as error:
            message = f"Event {seq} was imported and has no snapshot, so korg cannot fork there."
            raise Refusal(message, error.hint) from error
    state = state_at(ledger, event.branch or ledger.id, seq)
    tree = base = state.tree
    if event.type == Candidate.TYPE:
        candidate = Candidate.of(event, ledger)
        tree, base = candidate.tree, candidate.base
    elif event.speculative and (run := RunStarted.last(ledger, session=event.session, through=seq)):
        base = run.base
    require_undropped(project, seq, replace(state, tree=tree))
    store = project.store
    if not (project.pulled or erased_ids(store.path)):
        return ForkSource(event, state, tree, base)
    lacking = {each: _lacking_in(project, each) for each in {state.tree, tree, base}}
    whole = {each: store.edited(each, dict.fromkeys(paths)) for each, paths in lacking.items()}
    withheld = tuple(path for path, oid in lacking[tree].items() if is_withheld(store.path, oid))
    forgotten = tuple(path for path in lacking[tree] if path not in withheld)
    state = replace(state, tree=whole[state.tree])
    return ForkSource(event, state, whole[tree], whole[base], withheld, forgotten)


def _lacking_in(project: Project, tree: str) -> dict[str, str]:
    """The path and the id of each file in `tree` that was withheld or forgotten."""
    store = project.store
    return {
        path: entry.oid
        for path, entry in sorted(store.walk(tree))
        if is_withheld(store.path, entry.oid) or is_forgotten(store, entry.oid)
    }


def left_out(project: Project, source: ForkSource) -> tuple[list[str], list[str]]:
    """The private files, and the paths that the snapshot ignored or skipped. No fork has them."""
    meta = read_meta(project.store, source.snapshot)
    private = [*private_paths(project.store, source.snapshot), *source.withheld]
    return private, _worth_naming(meta, has_git=bool(meta.refs.head))


def _worth_naming(meta: Meta, *, has_git: bool) -> list[str]:
    """The paths that a snapshot left out, with `.git` and without tools' caches."""
    git = [".git/"] if has_git else []
    return sorted(path for path in meta.left_out().union(git) if not is_noise(path))


def fork_from(recorder: Recorder, source: ForkSource, folder: Path) -> Project:
    with new_fork(recorder.project, source, folder) as fork:
        recorder.record(ForkCreated(fork.ledger.id, source.event.seq))
    return fork


@contextmanager
def new_fork(parent: Project, source: ForkSource, folder: Path) -> Iterator[Project]:
    """Makes the fork without writing to the parent. If anything raises, nothing of it is left."""
    root, home = real_path(folder), parent.home
    check_place(root, home)
    with ExitStack() as held, ExitStack() as undoing:
        _make_folder(root, parent.root, undoing)
        # Of two korgs only the first finds it empty, and only that one may clear it.
        held.enter_context(Lock(root).held())
        former = check_place(root, home)
        undoing.callback(_clear, root)
        fork = new_project(root, home, attached=False)
        undoing.callback(remove_store, fork.path)
        undoing.callback(fork.ledger.close)
        _fill(parent, source, fork)
        for client in enrolled_clients(parent):
            enrol(fork, client)
        if former:
            undoing.callback(attach_store, former.path, root)
            detach_store(former)
        # Last, so that not even a killed korg leaves something that passes for a fork.
        undoing.callback(detach_store, fork)
        attach_store(fork.path, root)
        fork.attached = True
        yield fork
        undoing.pop_all()


def check_place(root: Path, home: Path) -> Project | None:
    """Raises unless a fork can be made at `root`. Returns an earlier one that was there."""
    elsewhere = "Name a new folder beside the project, such as ../try."
    if not may_be_project(root, home):
        raise KorgError(f"{root} cannot hold a fork.", elsewhere)
    if around := next((up for up in root.parents if project_at(up, home)), None):
        raise KorgError(f"A fork cannot lie inside the recorded project {around}.", elsewhere)
    if os.path.lexists(root) and (not root.is_dir() or any(root.iterdir())):
        raise KorgError(f"{root} exists and is not an empty folder.", elsewhere)
    if former := project_at(root, home):
        with former:
            if not fork_origin(former):
                raise KorgError(f"{root} already has the history {former.name}.", elsewhere)
    return former


def _make_folder(root: Path, like: Path, undoing: ExitStack) -> None:
    """Makes `root` no more readable than `like`, whose permissions may be all that hides files."""
    bits = stat.S_IMODE(like.stat().st_mode) | 0o700 if like.is_dir() else 0o700
    for folder in reversed([root, *root.parents]):
        if not folder.exists():
            folder.mkdir(bits if folder == root else 0o777)
            undoing.callback(_remove_if_empty, folder)


def _clear(root: Path) -> None:
    for path in list(root.iterdir()):
        remove_all(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _fill(parent: Project, source: ForkSource, fork: Project) -> None:
    store, then = fork.store, source.snapshot
    with parent.lock.held():
        trees = [then.tree, source.tree, source.base]
        within_limits(fork, partial(copy_objects, parent.store, store, trees))
        meta, private = read_meta(parent.store, then), set(private_paths(parent.store, then))
    exceptions = {p: bits for p, bits in meta.permissions.exceptions.items() if p not in private}
    usual = meta.permissions.usual
    if parent.pulled:
        # Another machine's word must not make a file here run as its owner.
        usual, exceptions = ({k: n & 0o777 for k, n in t.items()} for t in (usual, exceptions))
    empty = frozenset(p for p in meta.empty_folders if not covers(meta.once_ignored, f"{p}/"))
    kept = Meta(permissions=Permissions(usual, exceptions), empty_folders=empty)
    bare = write_snapshot(store, then.tree, EMPTY_TREE, kept)
    folder = Folder(fork.root, store, snapshot_settings(fork)[0])
    restore(folder, plan_restore(folder, folder.snapshot(), with_tree(store, bare, source.tree)))
    with session_of(fork, "fork") as recorder, fork.lock.held():
        origin = reference(parent, source.event)
        recorder.record(Forked(origin, source.base, recorder.folder.snapshot()))


def unstored_paths(fork: Project) -> list[str]:
    """What discarding would erase for good. No event is recorded."""
    with session_of(fork, "fork") as recorder, fork.lock.held():
        return _unstored(fork, recorder.folder.snapshot())


def discard_fork(fork: Project, erasing: Collection[str] = ()) -> Event:
    """Removes the fork's folder. `erasing` are the unstored paths that the user gave up."""
    discarded = ForkDiscarded(fork.ledger.id)
    with session_of(fork, "fork") as recorder, fork.lock.held():
        _check_unused(fork)
        if lost := [path for path in _unstored(fork, recorder.observe()) if path not in erasing]:
            raise Refusal(
                f"No snapshot holds {some(lost)}, so the fork was not discarded.",
                "Move out what you need, and pass --yes to erase the rest.",
            )
        # Moved whole, so that an interruption leaves no part that could pass for the fork.
        doomed = fork.root.rename(temp_for(fork.root))
        try:
            event = recorder.record(discarded)
        except BaseException:
            doomed.rename(fork.root)
            raise
        remove_all(doomed)
    if parent := parent_of(fork):
        with parent, session_of(parent, "fork") as recorder:
            if parent.attached and not parent.ledger.damage():
                recorder.record(discarded)
    return event


def _unstored(fork: Project, now: Snapshot) -> list[str]:
    return _worth_naming(read_meta(fork.store, now), has_git=os.path.lexists(fork.root / ".git"))


def _check_unused(fork: Project) -> None:
    if fork.home.resolve().is_relative_to(fork.root):
        raise Refusal("korg's own data lies in the fork.", "Move KORG_HOME elsewhere.")
    busy = [start for start in fork.ledger.open_steps() if step_is_running(fork, start)]
    busy += [run for run in fork.ledger.find(type=RunStarted.TYPE) if is_running(fork, run.session)]
    if busy:
        raise Refusal(
            f"{busy[0].session} is still running in the fork, so it was not discarded.",
            "Stop it, or let it end.",
        )
