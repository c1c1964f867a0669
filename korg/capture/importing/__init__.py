"""Importing transcripts and other programs' logs into the ledger."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .cursor import is_read_through
    from .importer import STDIN, Follower, Importer, import_paths, past_sessions, sync_transcript
    from .sink import Counts
else:
    __getattr__ = lazy_exports(__name__)
