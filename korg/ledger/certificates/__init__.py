"""What korg adds to korgcert@v1, as pure functions. docs/formats.md has the format."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .attestation import ATTESTATION_VERSION, attest, check_of, is_test_path, result_of_tests
    from .change import CHANGE_VERSION, change_flaw, credit_flaw
    from .paths import (
        AGENT,
        MIXED,
        NO_AGENT,
        SIDES,
        attested_paths,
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
