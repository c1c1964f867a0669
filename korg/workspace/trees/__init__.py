"""Reads, compares and merges stored snapshots, without touching the folder."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .diff import Patch, absence, change_of, changes, is_forgotten, patch
    from .excerpts import whole_lines
    from .merging import find_moves, follow_moves, merge, merge_file, with_tree
    from .meta import (
        DEFAULT_PERMISSIONS,
        UNCOPIED,
        Meta,
        Move,
        Permissions,
        Refs,
        head_of,
        private_changes,
        private_files,
        private_paths,
        private_tree,
        read_meta,
        repositories_of,
        same_files,
        write_meta,
        write_private,
        write_snapshot,
    )
    from .snapshot import Change, Snapshot
    from .view import File, Revision, View, differing, with_parents
else:
    __getattr__ = lazy_exports(__name__)
