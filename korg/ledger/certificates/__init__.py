"""What korg adds to korgcert@v1, as pure functions. docs/formats.md has the format."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .attestation import ATTESTATION_VERSION, attest, is_test_path, result_of_tests
    from .paths import (
        AGENT,
        CHANGE_VERSION,
        MIXED,
        NO_AGENT,
        SIDES,
        attested_paths,
        change_flaw,
        changes_blob,
        in_repository,
        label,
        path_of,
    )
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
