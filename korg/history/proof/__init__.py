"""Verifies and exports a project's history, and makes certificates and anchors from it."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .against import check_against
    from .anchoring import (
        Anchored,
        Witnesses,
        anchor_certificate,
        anchor_ledger,
        certificate_point,
        git_proof,
        ledger_point,
        require_valid,
        valid_certificate,
    )
    from .bare_git import BareGit
    from .contributors import certified_diff
    from .exporting import ARCHIVE_HOLDS, LEDGER_HOLDS, archive_ledger, copy_ledger, whole_file
    from .inspection import inspect_store
    from .minting import (
        applied_from,
        certificate_bytes,
        certify,
        latest_session,
        read_journal,
        require_sealable,
    )
    from .resolving import Resolution, resolve_anchors
    from .verification import anchors_path, stored_anchors, verify_project
else:
    __getattr__ = lazy_exports(__name__)
