"""Makes a new project from an old event, and lands or discards its work."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .lifecycle import (
        ForkSource,
        check_place,
        create_fork,
        discard_fork,
        fork_from,
        left_out,
        new_fork,
        source_at,
        source_of,
        unstored_paths,
    )
    from .work import ForkLanding, merge_bases, present_of
else:
    __getattr__ = lazy_exports(__name__)
