"""Checks of korg-ledger@v1 and korgcert@v1. Only `files` reads the input; nothing here prints."""

from korg.ledger.verify.files import (
    read_anchors,
    verify_contents,
    verify_document,
    verify_file,
    verify_ledger,
)
from korg.ledger.verify.options import Options
from korg.ledger.verify.verdict import Signer, Verdict

__all__ = [
    "Options",
    "Signer",
    "Verdict",
    "read_anchors",
    "verify_contents",
    "verify_document",
    "verify_file",
    "verify_ledger",
]
