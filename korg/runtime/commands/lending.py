"""Whose environment a project's commands get. A fork has none until somebody installs one."""

from pathlib import Path

from korg.history.project.origins import fork_origin, parent_of
from korg.history.project.projects import project_at
from korg.runtime.commands.environment import survey
from korg.workspace.objects.store import Tree


def lender_of(root: Path) -> Path:
    """The project at `root`, or for a fork without an environment, its parent's lender."""
    project = project_at(root)
    if project is None or not project.ledger.path.exists():
        return root
    with project:
        origin, parent = fork_origin(project), parent_of(project)
        if not (origin and parent and parent.root.is_dir()) or parent.root == root:
            return root
        found, base = survey(root), Tree(project.store, origin.base)
        # One that came with the snapshot is a copy, and still points at the parent's code.
        if not all(map(base.listing, (*found.virtualenvs, *found.node_modules))):
            return root
    return lender_of(parent.root) if parent.attached else parent.root
