"""The resident recorder: a process that keeps one project open and watched between hooks."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .client import REFUSED, end_with_guard, read_input, write_answer
    from .delegating import run_in_fork
    from .sending import send_request
    from .sockets import resident_pid, socket_path, start
else:
    __getattr__ = lazy_exports(__name__)
