"""What korg adds to korgcert@v1, as pure functions. docs/formats.md has the format."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .attestation import ATTESTATION_VERSION, attest, is_test_path
    from .change import CHANGE_VERSION, SIDES, attested_paths, change_flaw, in_repository, label
    from .paths import AGENT, MIXED, NO_AGENT, changes_blob, path_of
    from .sealing import (
        CERTIFICATE_FORMAT,
        ORIGIN,
        certificate_of,
        issue,
        original_of,
        relink,
        seal,
        summarize,
    )
else:
    __getattr__ = lazy_exports(__name__)
