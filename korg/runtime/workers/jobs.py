"""The jobs that a worker can be given. Each is recorded whole, so it can be given again."""

from msgspec import Struct

from korg.runtime.agent.session import Outcome


class Measure(Struct, frozen=True, tag="measure"):
    """Run the check."""


class Build(Struct, frozen=True, tag="build"):
    """Change the code. `check` is how the check ended before, and `check_ms` how long it took."""

    task: str
    check: Outcome
    check_ms: int


Job = Measure | Build
