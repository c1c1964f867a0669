"""Adds to a preview what the user must know of each git repository that was lost."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from korg.history.restore.previews import Preview, Remark
from korg.text import one_line
from korg.workspace.paths import split
from korg.workspace.restore import RestorePlan
from korg.workspace.trees import View


def without_bare(plan: RestorePlan, target: View, wanted: Collection[str] = ()) -> RestorePlan:
    """`plan` without the repositories in ignored folders, unless they are `wanted`.

    Their files come back only if a step deleted them, so the same holds for their `.git`.
    """
    kept = [
        lost
        for lost in plan.repositories
        if lost.path in (".git", *wanted) or not target.ignores(split(lost.path)[0], is_folder=True)
    ]
    return replace(plan, repositories=kept)


def with_repositories(root: Path, preview: Preview) -> Preview:
    unrestored, remarks = dict(preview.unrestored), list(preview.remarks)
    for lost in preview.plan.repositories:
        if lost.problem:
            unrestored.pop(f"{lost.path}/", None)
            unrestored[lost.path] = lost.problem
        if lost.place != lost.path and (lost.place or not lost.problem):
            text = (
                f"korg does not change the {one_line(lost.path)} that is there now, so the old one "
                f"{'comes back' if lost.place else 'stands'} beside it. To swap them:\n"
                f"  {one_line(lost.swap_command(root))}"
            )
            remarks.append(Remark(text, "warning"))
    return replace(preview, unrestored=unrestored, remarks=remarks)
