"""Holds what a replay found: what it ran again, what it took on trust, and where it diverged."""

from dataclasses import dataclass, field

from korg.workspace.trees import Change


@dataclass(frozen=True)
class StepRemark:
    """A recorded step that replay did not reproduce, and the reason."""

    seq: int
    worker: str
    # None where no tool call is concerned.
    tool: str | None
    reason: str


@dataclass(frozen=True)
class Divergence(StepRemark):
    # From the recorded files to the replayed ones.
    changes: list[Change] = field(default_factory=list)


@dataclass
class ReplayResult:
    session: str
    first_divergence: Divergence | None = None
    # Each holds seqs, as a step that two workers went through is still one step.
    reexecuted: set[int] = field(default_factory=set)
    replies: set[int] = field(default_factory=set)
    # Reads and denied calls: they changed nothing, so their outcomes are fed like replies.
    outcomes: set[int] = field(default_factory=set)
    adopted: dict[int, StepRemark] = field(default_factory=dict)
    # Trees that no step of the run made.
    trusted: dict[int, StepRemark] = field(default_factory=dict)

    @property
    def identical(self) -> bool:
        """Whether every step was made again, and came out the same."""
        return not (self.first_divergence or self.adopted or self.trusted)

    def matters(self, seq: int) -> bool:
        """Whether the event could still be the first that differs."""
        return self.first_divergence is None or seq < self.first_divergence.seq

    def diverge(self, divergence: Divergence) -> None:
        if self.matters(divergence.seq):
            self.first_divergence = divergence
