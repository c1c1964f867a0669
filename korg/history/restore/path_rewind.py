"""Path restore: puts only some paths back as they were. No step is abandoned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from korg.errors import KorgError, Refusal
from korg.history.events import Actor, Closing, PathsRestored
from korg.history.project import Project
from korg.history.read import require_undropped, require_unforgotten
from korg.history.restore.operation import Present, Title, TitledOperation, title_of
from korg.history.restore.previews import Preview
from korg.history.restore.rewind import RewindTarget, preview_of_rewind
from korg.text import one_line, some
from korg.workspace.paths import covers, parents
from korg.workspace.restore import refusal
from korg.workspace.trees import Revision, View, differing, with_parents


@dataclass(frozen=True)
class PathRestore(TitledOperation):
    """`paths` count from the project's folder, which is ".". Refuses if none of them differs."""

    target: RewindTarget
    paths: Sequence[str]

    def title(self, project: Project) -> Title:
        return title_of(project, f"Restore paths to {self.target.side}", self.target.named)

    def plan(self, present: Present) -> Preview:
        project, target, named = present.project, self.target, set(self.paths)
        require_undropped(project, target.seq, target.snapshot)
        now, then = present.views(present.snapshot, target.snapshot)
        for path in self.paths:
            _require_held(path, now, then, target.seq)

        def chosen(path: str) -> bool:
            return not named.isdisjoint([".", *parents(path), path.removesuffix("/")])

        revision = Revision(project.store, now)
        differences = filter(chosen, with_parents(differing(project.store, now, then)))
        kept = [path for path in differences if not _put_back(revision, then, path)]
        if clashes := revision.clashes():
            problem = "a file and a folder need the same name"
            raise refusal(clashes[0], problem, "Name the path that is in the way too, or move it.")
        require_unforgotten(project, revision.files)
        gone = [p for p in then.left_out - now.left_out if not (present.folder.root / p).exists()]
        plan = present.plan(revision.snapshot())
        plan = replace(plan, kept=kept, vanished=sorted(filter(chosen, gone)))
        if not plan.paths:
            raise Refusal(
                f"Nothing that korg stores in {some(self.paths)} differs from event {target.seq}.",
                "`korg log --path PATH` lists the steps that changed a path.",
            )
        return replace(preview_of_rewind(present, target, plan), moved_refs=[])

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        return PathsRestored(self.target.seq, sorted(set(self.paths)), by)


def _put_back(revision: Revision, then: View, path: str) -> bool:
    """Returns False for a file that stays, because the target would not have held it."""
    now, wanted, folder = revision.present, then.file(path), then.folder(path)
    if folder != now.folder(path) and (
        then.displaces(path) or not then.hides(path, is_folder=True)
    ):
        revision.set_folder(path, folder)
    if wanted and wanted != now.file(path):
        revision.put(path, wanted, then, private=bool(then.private.file(path)))
    elif not wanted and now.file(path):
        if then.spares(path, now):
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
