"""The tools that need the snapshot store, which the leader performs for a worker.

No model is offered them. A worker's own code calls them like any other tool.
"""

from korg.ledger.canonical import Json
from korg.runtime.loop.session import Outcome
from korg.workspace.restore.restoring import plan_restore, restore
from korg.workspace.scan.folder import Folder
from korg.workspace.trees.diff import changes
from korg.workspace.trees.merge import merge, with_tree
from korg.workspace.worktrees import Worktree, reset

# checkpoint {}            -> result["tree"]
# rollback {tree, reason}
# merge {package, base, tree} -> result["conflicts"]; each has markers if its lines could be merged
SERVICES = frozenset({"checkpoint", "rollback", "merge"})


def perform_service(folder: Folder, tool: str, args: Json) -> Outcome:
    present = folder.snapshot().tree
    if tool == "checkpoint":
        return Outcome(True, {"tree": present, "output": ""})
    if tool == "rollback":
        put_tree(folder, args["tree"])
        return Outcome(True, {"output": args["reason"]})
    merged = merge(folder.store, args["base"], present, args["tree"])
    put_tree(folder, merged.tree)
    result = {"conflicts": merged.conflicts, "output": "\n".join(merged.conflicts)}
    return Outcome(not merged.conflicts, result)


def put_tree(folder: Folder, tree: str) -> None:
    if isinstance(folder, Worktree):
        reset(folder, tree)
    else:
        present = folder.snapshot()
        restore(folder, plan_restore(folder, present, with_tree(folder.store, present, tree)))


def put_back(folder: Folder, before: str, paths: list[str]) -> None:
    """Give `paths` the contents that they have in the tree `before`."""
    store, present = folder.store, folder.snapshot().tree
    originals = {
        c.path: (c.before_mode, c.before) if c.before_mode and c.before else None
        for c in changes(store, before, present)
        if c.path in paths
    }
    put_tree(folder, store.edited(present, originals))
