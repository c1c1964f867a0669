"""Putting only some paths back as they were. The timeline does not move."""

from collections.abc import Sequence
from dataclasses import replace

from korg.errors import KorgError, Refusal
from korg.history.read.authors import authors_since
from korg.history.read.incomplete import require_undropped, require_unforgotten
from korg.history.record.recorder import EventContext, Recorder
from korg.history.restore.flow import Closing, carry_out, require_approved
from korg.history.restore.rewind import Preview, RewindTarget
from korg.history.travel import PATHS_RESTORED
from korg.ledger.events import Event
from korg.text import one_line, some
from korg.workspace.paths import covers, parents
from korg.workspace.restore.plan import refusal
from korg.workspace.restore.restoring import plan_restore
from korg.workspace.trees.snapshot import Snapshot
from korg.workspace.trees.view import Revision, View, differing, with_parents


def preview_paths(recorder: Recorder, target: RewindTarget, paths: Sequence[str]) -> Preview:
    """`paths` count from the project's folder, which is ".". No event is recorded."""
    with recorder.project.lock.held():
        return _preview(recorder, target, paths, recorder.folder.snapshot())


def rewind_paths(
    recorder: Recorder,
    target: RewindTarget,
    paths: Sequence[str],
    approved: Preview | None = None,
) -> tuple[Event, Preview]:
    """Refuses if no path differs, or if the folder has changed what `approved` would do."""
    with recorder.project.lock.held():
        actual = _preview(recorder, target, paths, recorder.observe())
        if approved:
            require_approved(actual.plan, approved.plan)
        fields = {"target_seq_id": target.seq, "paths": sorted(set(paths)), "by": "korg:cli"}
        return carry_out(
            recorder, actual.plan, Closing(PATHS_RESTORED, fields), EventContext()
        ), actual


def _preview(
    recorder: Recorder, target: RewindTarget, paths: Sequence[str], present: Snapshot
) -> Preview:
    project, rules = recorder.project, recorder.folder.surroundings().rules
    require_undropped(project, target.seq, target.snapshot)
    now, then = (View(project.store, each, rules) for each in (present, target.snapshot))
    for path in paths:
        _require_held(path, now, then, target.seq)
    named = set(paths)

    def chosen(path: str) -> bool:
        return not named.isdisjoint([".", *parents(path), path.removesuffix("/")])

    revision = Revision(project.store, now)
    differences = filter(chosen, with_parents(differing(project.store, now, then)))
    kept = [path for path in differences if not _put_back(revision, then, path)]
    if clashes := revision.clashes():
        problem = "a file and a folder need the same name"
        raise refusal(clashes[0], problem, "Name the path that is in the way too, or move it.")
    require_unforgotten(project, revision.files)
    plan = plan_restore(recorder.folder, present, revision.snapshot())
    gone = [p for p in then.left_out - now.left_out if not (project.root / p).exists()]
    plan = replace(plan, kept=kept, vanished=sorted(filter(chosen, gone)))
    if plan.empty:
        raise Refusal(
            f"Nothing that korg stores in {some(paths)} differs from event {target.seq}.",
            "`korg log --path PATH` lists the steps that changed a path.",
        )
    authors = authors_since(project, target.seq, present, {c.path for c in plan.changes})
    return Preview(target, plan, authors, [])


def _put_back(revision: Revision, then: View, path: str) -> bool:
    """False for a file that stays, because the target would not have held it."""
    now, wanted, folder = revision.present, then.file(path), then.folder(path)
    displaced = folder is not None or any(map(then.file, [*parents(path), path]))
    if folder != now.folder(path) and (displaced or not then.hides(path, is_folder=True)):
        revision.set_folder(path, folder)
    if wanted and wanted != now.file(path):
        revision.put(path, wanted, then, private=bool(then.private.file(path)))
    elif not wanted and now.file(path):
        hides = then.hides_private if now.private.file(path) else then.hides
        if hides(path) and not displaced:
            return False
        revision.remove(path)
    return True


def _require_held(path: str, now: View, then: View, seq: int) -> None:
    if path == "." or any(v.file(path) or v.folder(path) is not None for v in (now, then)):
        return
    hidden = any(covers(v.left_out, p) for v in (now, then) for p in (path, f"{path}/"))
    raise KorgError(
        f"{one_line(path)} is in neither the snapshot at event {seq} nor the present one.",
        "It is ignored or skipped, so korg has no copy of it."
        if hidden
        else "A path counts from the current folder. `korg log --path PATH` lists its steps.",
    )
