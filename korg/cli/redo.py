"""`korg redo`."""

from korg.cli.context import reading
from korg.cli.options import AsJson, DryRun, Yes
from korg.cli.restoring import ConfirmOptions, go_to, recover
from korg.cli.undo import undo_steps
from korg.history.read.interrupted import interrupted_restore
from korg.history.restore.rewind import redo_target
from korg.history.restore.undo import undo_to_redo


def command(dry_run: DryRun = False, yes: Yes = False, as_json: AsJson = False) -> None:
    """Take the last rewind, undo or restore of paths back."""
    manner = ConfirmOptions(dry_run, yes, as_json)
    with reading(recovering=True) as project:
        if intent := interrupted_restore(project):
            recover(project, intent, manner, finish=False)
        elif undone := undo_to_redo(project.ledger):
            undo_steps(project, [undone.seq], manner, redo=True)
        else:
            go_to(project, redo_target(project.ledger), "Take back", manner)
