"""What other programs wrote down, read into the ledger. docs/record-an-agent.md has the formats."""

from korg.capture.importing.counts import Counts
from korg.capture.importing.importer import sync_transcript

__all__ = ["Counts", "sync_transcript"]
