"""Chooses the back end that confines a project's commands on this machine."""

import sys
from importlib import import_module
from pathlib import Path

from korg.errors import KorgError
from korg.ledger.confinement import Confinement
from korg.runtime.sandbox.protocol import Backend, Obstacle
from korg.settings import Policy

# Strongest first. Each is a module beside this one that has a `BACKEND`.
BACKENDS = ("bubblewrap", "landlock", "seatbelt", "wasm")
_SYSTEMS = {"bubblewrap": "linux", "landlock": "linux", "seatbelt": "darwin"}


def backend_named(name: str) -> Backend:
    backend: Backend = import_module(f"{__package__}.{name}").BACKEND
    return backend


def backends_here() -> list[Backend]:
    """The back ends that exist for this operating system, strongest first."""
    return [backend_named(n) for n in BACKENDS if _SYSTEMS.get(n, sys.platform) == sys.platform]


def usual_obstacle() -> Obstacle:
    """What stops the strongest back end of this system, when none could be chosen."""
    found = (backend.obstacle() for backend in backends_here())
    none = Obstacle(f"korg has none for this project on {sys.platform}.", "Use Linux or macOS.")
    return next(filter(None, found), none)


def confinement(name: str | None) -> Confinement:
    """The back end with that name as events record it, with its gaps on this machine."""
    return Confinement(name, tuple(backend_named(name).gaps()) if name else ())


def choose_sandbox(
    policy: Policy, project: Path | None, check: str | None = None, client: str | None = None
) -> str | None:
    """The name of the back end to use, or None to run unconfined.

    Without a `project`, any back end that works will do.
    `client` is the outside agent that builds, if one does. Raises `KorgError` if the policy
    asks for a sandbox that cannot be had.
    """
    if policy.sandbox == "off":
        return None
    if policy.sandbox not in ("auto", "require"):
        _insist_on(backend_named(policy.sandbox), client)
        return policy.sandbox
    for backend in backends_here():
        suits = backend.runs_programs or not client
        if (
            suits
            and not backend.obstacle()
            and not (project and backend.cannot_run(project, check))
        ):
            return backend.name
    if policy.sandbox == "require":
        usual = usual_obstacle()
        raise KorgError(
            f"The policy requires a sandbox, and none works here. {usual.reason}", usual.fix
        )
    return None


def _insist_on(backend: Backend, client: str | None) -> None:
    if obstacle := backend.obstacle():
        raise KorgError(
            f"The policy asks for the {backend.name} sandbox. {obstacle.reason}", obstacle.fix
        )
    if client and not backend.runs_programs:
        raise KorgError(
            f"The {backend.name} sandbox cannot run {client}, or any program of this machine.",
            'Use another provider, or set `sandbox = "auto"` under [policy].',
        )
