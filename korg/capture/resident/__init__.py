"""The resident recorder: a process that keeps one project open and watched between hooks."""

from korg.capture.resident.sockets import resident_pid

__all__ = ["resident_pid"]
