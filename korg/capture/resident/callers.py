"""Keeps a resident from lending its rights to a confined hook, which then records for itself."""

import os
import sys

from korg.capture.resident.client import proof_for

if sys.platform == "darwin":
    import ctypes

    _SYSTEM = ctypes.CDLL("/usr/lib/libSystem.B.dylib")

    def make_secret() -> None:
        """None is needed, as macOS says which processes are confined."""

    def is_confined(pid: int) -> bool:
        """Whether Seatbelt is known to confine the process, or cannot say."""
        return bool(_SYSTEM.sandbox_check(pid, None, 0))

else:

    def make_secret() -> None:
        """Gives this process's stdin a random name, for `proof_for` to read."""
        import ctypes

        # A Python built for an old C library, as conda's is, has no `os.memfd_create`.
        os.dup2(fd := ctypes.CDLL(None).memfd_create(os.urandom(16).hex().encode(), 0), 0)
        os.close(fd)

    def is_confined(pid: int) -> bool:
        """Linux does not say which processes Landlock confines."""
        return False


def has_our_rights(pid: int, proof: object) -> bool:
    return not is_confined(pid) and proof == proof_for(os.getpid())
