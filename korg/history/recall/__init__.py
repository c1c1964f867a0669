"""Searches the prompts, replies, commands and results that were recorded."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .documents import Document, document_of
    from .index import RecallIndex, erase_recall_index
    from .query import LEAST_COSINE, Mode, RecallAnswer, RecallHit, RecallQuery
    from .searching import Match, Search, recall, recall_everywhere
    from .words import SNIPPET_CHARS
else:
    __getattr__ = lazy_exports(__name__)
