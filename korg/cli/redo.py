"""`korg redo`."""

from korg.cli.context import reading
from korg.cli.options import AsJson, DryRun, Yes
from korg.cli.restoring import ConfirmOptions, run_restore
from korg.history.restore import next_redo


def command(dry_run: DryRun = False, yes: Yes = False, as_json: AsJson = False) -> None:
    """Take the last rewind, undo or restore of paths back.

    Work done since then stays. On a conflict nothing changes, and korg shows where.
    """
    with reading(recovering=True) as project:
        run_restore(project, next_redo(project), ConfirmOptions(dry_run, yes, as_json))
