"""The trees in a fork's store from which its next landing may be merged."""

from korg.history.project.origins import fork_origin, parent_of
from korg.history.project.projects import Project
from korg.history.read.interrupted import interrupted_restore
from korg.history.runs import LAND


def merge_bases(project: Project) -> list[str]:
    """Its base, and its files at each landing, which only the parent's ledger names.

    Every landing counts, as an undo or a rewind can make any of them the latest.
    """
    origin = fork_origin(project)
    if origin is None:
        return []
    if (parent := parent_of(project)) is None:
        return [origin.base]
    with parent:
        calls = [{"args": e.args, "result": e.result} for e in parent.ledger.find(tool=LAND)]
        if intent := interrupted_restore(parent):
            calls.append(parent.ledger.unpack(intent.body["closing"])["fields"])
    trees, own = [origin.base], project.ledger
    for call in calls:
        # An agent may have a tool of the same name, with any arguments.
        match call:
            case {
                "args": {"fork": {"ledger_id": own.id}},
                "result": {"tree": str(tree)},
            }:
                trees.append(tree)
    return trees
