"""The jobs that a worker can be given. Each is recorded whole, so it can be given again.

`check` is always the outcome of the check on the tree that the job starts from.
"""

from msgspec import Struct

from korg.runtime.loop.session import Outcome
from korg.runtime.protocol.plans import Contract, Criterion, Package, Survey


class Explore(Struct, frozen=True, tag="explore"):
    """Harper reads the code. Finds a `Survey`."""

    task: str
    check: Outcome
    # What the mode adds: hits in the code index, a repository map, earlier runs.
    context: str = ""


class Plan(Struct, frozen=True, tag="plan"):
    """Captain plans. Finds a `Contract`."""

    task: str
    check: Outcome
    survey: Survey | None
    context: str = ""
    # The plan that was sent back or failed, and why.
    earlier: Contract | None = None
    feedback: tuple[str, ...] = ()
    approaches: int = 0


class Inspect(Struct, frozen=True, tag="inspect"):
    """The Evaluator reads a contract. Finds a `Review`."""

    task: str
    check: Outcome
    contract: Contract


class Build(Struct, frozen=True, tag="build"):
    """Benjamin changes the code. The check took `check_ms`."""

    task: str
    check: Outcome
    check_ms: int
    package: Package | None = None
    # Whether others build the rest, so that the project's check need not pass yet.
    partial: bool = False
    survey: Survey | None = None
    criteria: tuple[Criterion, ...] = ()
    context: str = ""
    # Why earlier rounds fell short.
    feedback: tuple[str, ...] = ()
    approach: str = ""
    # This is rival number `rival`, from 0, of `rivals`.
    rival: int = 0
    rivals: int = 1
    # Take a checkpoint before each change, and roll back when the check gets worse.
    rollback: bool = False


class Part(Struct, frozen=True):
    """A built package: the trees before and after."""

    package: Package
    base: str
    tree: str


class Integrate(Struct, frozen=True, tag="integrate"):
    """Lucas merges the parts in this order. Finds an `Integration`."""

    task: str
    parts: tuple[Part, ...]


class Measure(Struct, frozen=True, tag="measure"):
    """The Evaluator calls `check`, then `run` for each criterion that has a command.

    Given a `diff` and a model, it then finds an `Opinion`.
    """

    criteria: tuple[Criterion, ...] = ()
    task: str = ""
    diff: str = ""


Job = Explore | Plan | Inspect | Build | Integrate | Measure

PERSONAS: dict[type[Job], str] = {
    Explore: "harper",
    Plan: "captain",
    Inspect: "evaluator",
    Build: "benjamin",
    Integrate: "lucas",
    Measure: "evaluator",
}
