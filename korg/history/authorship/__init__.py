"""Works out which step, agent and prompt wrote each line."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .blaming import BlamedLine, blame, line_authors
    from .credits import NOBODY, Credit, credit_of, landing_of
else:
    __getattr__ = lazy_exports(__name__)
