"""The sandbox back ends that work on this machine."""

from korg.runtime.sandbox import BACKENDS, backend_named


def works(name):
    return name in BACKENDS and backend_named(name).obstacle() is None


def usual_sandbox():
    """The name of the back end that `auto` takes for any project, or None."""
    return next((n for n in BACKENDS if backend_named(n).runs_programs and works(n)), None)
