"""Verifies korg-ledger@v1 and korgcert@v1 files. Nothing here prints."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .chain import ChainCheck, Link, Signatures
    from .files import (
        check_links,
        read_anchors,
        verify_contents,
        verify_document,
        verify_file,
        verify_ledger,
    )
    from .ssh import check_ssh_signature, parse_allowed_signers, sign_with_ssh
    from .texts import check_openings, check_texts
    from .verdict import MAX_ERRORS_KEPT, Options, Signer, Verdict
    from .witnesses import check_anchors, check_head, cut_off
else:
    __getattr__ = lazy_exports(__name__)
