"""Changes the user's files: rewind, redo, undo, path restore and landing."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .borrowing import LEND, lending_lock
    from .checkpoints import (
        CHECKPOINT_EVENTS,
        CheckpointChange,
        check_name,
        checkpoint_named,
        create_checkpoint,
        delete_checkpoint,
        list_checkpoints,
        seq_named,
        standing_change,
        undo_checkpoint,
    )
    from .conflicts import Conflict, Conflicted
    from .elsewhere import require_here
    from .flow import NothingRestored, Recovery, apply, preview
    from .landing import Landing, candidate_at
    from .operation import Operation, Present, Title, TitledOperation
    from .previews import VERBS, ListedPath, Preview, Remark
    from .projections import Projections, projections_of
    from .redo import next_redo
    from .rewind import (
        PathRestore,
        Rewind,
        RewindTarget,
        checkpoint_target,
        target_after,
        target_before,
        target_named,
    )
    from .session import session_of, snapshot_settings
    from .undo import Undo, folder_to_undo, undo_of_session
    from .undo_block import UndoBlock
    from .undo_prompt import undo_at, undo_latest
else:
    __getattr__ = lazy_exports(__name__)
