"""Adds to a preview what the user must know of each git repository that was lost."""

from dataclasses import replace
from pathlib import Path

from korg.history.restore.previews import Preview, Remark
from korg.text import one_line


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
