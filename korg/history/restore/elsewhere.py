"""Keeps a restore to its own folder, and words the command that does it in another worktree."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from korg.checkouts import MAIN, innermost
from korg.errors import Refusal
from korg.history.events import AnyEvent
from korg.history.project import Project
from korg.history.restore.previews import Preview, Remark
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.text import one_line, some
from korg.workspace.trees import Snapshot, read_meta


def command_in(folder: Project, command: str) -> str:
    return f"`korg {command} --repo {one_line(shlex.quote(str(folder.root)), 4096)}`"


def require_here(project: Project, event: Event, command: str) -> None:
    """Refuses an event of another worktree. `command` is what the user asked for."""
    if event.seq > 1 and (other := project.folder_of(event)) is not project:
        raise Refusal(
            f"Step {event.seq} was in the worktree {one_line(other.root.name)}, not in this "
            "folder, so nothing was changed.",
            f"{command_in(other, command)} does it there.",
        )


def require_paths_here(project: Project, paths: Iterable[str]) -> None:
    """Refuses a path that lies in another worktree."""
    roots = {project.root, *filter(Path.is_dir, project.other_roots())}
    for path in sorted(paths):
        if (root := innermost(roots, project.root / path)) not in (None, project.root):
            raise Refusal(
                f"{one_line(path)} is in another worktree, so nothing was changed.",
                f"Run the command in {one_line(str(root), 4096)}.",
            )


def removed_since(project: Project, seq: int) -> list[Remark]:
    """Names each worktree that a step of this folder removed after `seq`, with its way back."""
    ledger, remarks = project.ledger, []
    for other in project.folders():
        if other is project or other.root.exists():
            continue
        last = ledger.last(snapshot_of=other.linked or ledger.id)
        cause = last and last.seq > seq and last.started and ledger.event(last.started).parent
        if last and cause and ledger.event(cause).branch == project.folder_id:
            text = (
                f"The worktree {one_line(other.root.name)} was removed since, and stays so.\n"
                f"{command_in(other, f'undo {last.seq}')} brings its files back."
            )
            remarks.append(Remark(text, "warning"))
    return remarks


def changed_files(ledger: Ledger, steps: Iterable[Event]) -> bool:
    """Whether any of the steps changed a file of its folder, or may have."""
    for step in steps:
        body = AnyEvent.of(step, ledger)
        before = AnyEvent.of(ledger.event(step.started or step.seq), None).before
        if not (before and body.after) or body.named_changes or body.git_deleted:
            return True
        if (before.tree, before.private) != (body.after.tree, body.after.private):
            return True
    return False


def _is_unlisted(project: Project) -> bool:
    listed = project.folder_list().refresh()
    key = listed.folders[project.linked].key
    return key not in ("", MAIN, *listed.checkouts)


def _was_worktree(project: Project, snapshot: Snapshot, root: str) -> bool:
    """Whether `root` had a `.git` file in the snapshot. A nested repository has a folder."""
    return f"{root}/.git" in read_meta(project.store, snapshot).ignored


def with_worktrees(project: Project, preview: Preview) -> Preview:
    """Takes nested worktrees out of what `preview` calls left out, and tells of a removed one.

    It also names the target's files that a worktree stands in the way of.
    """
    plan, remarks = preview.plan, list(preview.remarks)
    if plan.kept or plan.vanished:
        nested = {f"{root}/".removeprefix(f"{project.root}/") for root in project.other_roots()}
        kept, vanished = (
            [p for p in each if p not in nested] for each in (plan.kept, plan.vanished)
        )
        plan = replace(plan, kept=kept, vanished=vanished)
    unrestored = dict(preview.unrestored)
    for root, paths in plan.in_worktrees.items():
        if _was_worktree(project, plan.target, root):
            text = f"Left as they are, as they belong to the worktree {one_line(root)}: "
            remarks.append(Remark(text + some(paths), "aside"))
        else:
            unrestored |= dict.fromkeys(paths, f"the worktree {root} is in the way")
    if plan.work.new_root and _is_unlisted(project):
        text = "git has removed this worktree, so its files come back as a plain folder."
        remarks.append(Remark(text, "warning"))
    return replace(preview, plan=plan, remarks=remarks, unrestored=unrestored)
