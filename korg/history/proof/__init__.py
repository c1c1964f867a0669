"""Verifies and exports a project's history, and makes certificates and anchors from it."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .against import check_against
    from .anchoring import (
        Witnesses,
        anchor_certificate,
        anchor_ledger,
        anchor_point,
        git_proof,
        verified_anchors,
    )
    from .bare_git import BareGit, GitSetting, without_credentials
    from .exporting import copy_texts, export_ledger, whole_file
    from .inspection import inspect_store
    from .minting import certificate_bytes, certify_journal, certify_work, require_sealable
    from .resolving import Resolution, resolve_anchors
    from .verification import (
        accept_hint,
        anchors_path,
        check_signers,
        stored_anchors,
        verify_project,
    )
else:
    __getattr__ = lazy_exports(__name__)
