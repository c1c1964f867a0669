"""Stores file contents and trees as git objects, in korg's own bare repository."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .batch import ObjectBatch, cost_of, no_writers, recent_ids, trim_recent
    from .budget import BYTES_PER_FILE, OutOfTime, OverBudget, SnapshotBudget, TooManyFiles
    from .database import (
        BadObject,
        ObjectFile,
        Reader,
        erased_ids,
        is_erased,
        is_withheld,
        map_little,
        mark_erased,
        mark_withheld,
        object_files,
    )
    from .formats import (
        EMPTY_FILE,
        EMPTY_TREE,
        EXECUTABLE,
        FILE,
        FOLDER,
        LINK,
        Kind,
        TreeEntry,
        decode_tree,
        encode_tree,
        file_id,
        git_mode,
        inflated,
        object_id,
    )
    from .packing import (
        Repacking,
        discard_unfinished,
        erase_objects,
        erase_unused_pieces,
        is_piece,
        packed_size,
        repacking,
        write_outlines,
        write_pack,
    )
    from .pieces import LARGEST_UNCUT
    from .reach import Reach
    from .store import JoinedStore, Store, Tree, copy_objects
else:
    __getattr__ = lazy_exports(__name__)
