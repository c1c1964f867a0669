"""Frees disk space with `korg gc`, and erases leaks with `korg forget`."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .erasing import erase_copies, forget
    from .gc import Collected, collect, estimate
    from .leaks import Leak, leak_named, leak_of_text
    from .retention import Drop, plan_drop
    from .roots import FileVersions, References, ids_in
else:
    __getattr__ = lazy_exports(__name__)
