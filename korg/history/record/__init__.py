"""Records prompts and steps, each with a snapshot of the folder."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .background import Stored, await_background, background_snapshot
    from .calls import Call, EventContext, Step
    from .executing import NOT_FOUND, execute
    from .fork_folder import ForkFolder
    from .named import read_named, with_copies
    from .outside_calls import Count, Name, NoSuchCause, OutsideCall, check_call, ingest
    from .reach import folders_holding
    from .recorder import Recorder, new_session, recording
    from .size import forget_size, settings_of, size_at_a_glance, size_warning
    from .space import fork_scan_cache, project_folder, scan_cache, watched_folder, within_limits
    from .steps import open_steps_of, with_changes
    from .unended import never_ran, own_snapshot, paths_named
else:
    __getattr__ = lazy_exports(__name__)
