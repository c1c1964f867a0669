"""What a round of a campaign starts from."""

from dataclasses import dataclass

from korg.runtime.leader.tape import Use
from korg.runtime.protocol.plans import Survey


@dataclass(frozen=True)
class RoundInput:
    round: int
    tree: str
    # The check on `tree`.
    check: Use
    survey: Survey | None
    context: str
    # Why earlier rounds fell short.
    feedback: tuple[str, ...] = ()

    def name(self, *words: object) -> str:
        """A worker's name: unique in the run, and the same in a resume."""
        return "-".join(str(word) for word in (*words, self.round > 1 and f"r{self.round}") if word)
