"""Using what is left of a snapshot after `korg forget` has erased some of its files."""

from collections.abc import Mapping
from dataclasses import astuple

from korg.errors import Refusal
from korg.history.project.projects import Project
from korg.history.read.dropped import require_snapshot
from korg.history.read.forgotten import forgotten
from korg.text import some
from korg.workspace.objects.reach import Reach
from korg.workspace.objects.store import Store
from korg.workspace.trees.diff import is_forgotten
from korg.workspace.trees.snapshot import Snapshot
from korg.workspace.trees.view import File


def require_undropped(project: Project, seq: int, snapshot: Snapshot) -> None:
    """As `require_snapshot`, but one that lacks only forgotten versions passes."""
    try:
        require_snapshot(project, seq, snapshot)
    except Refusal:
        reach = Reach(Store(project.store.path))
        for tree in astuple(snapshot):
            reach.add_tree(tree, b"/")
        if reach.missing - forgotten(project.ledger)[0]:
            raise


def require_unforgotten(project: Project, files: Mapping[str, File | None]) -> None:
    erased = (
        path for path, file in files.items() if file and is_forgotten(project.store, file.oid)
    )
    if paths := sorted(erased):
        raise Refusal(
            f"`korg forget` erased a version of {some(paths)} that this needs, "
            "so nothing was changed.",
            "`korg rewind --seq N -- PATH...` still restores other files.",
        )
