"""Searching what was said and done. docs/recall.md says what is found."""

from korg.history.recall.cache import erase_recall_index

__all__ = ["erase_recall_index"]
