"""How a run ended. This is the result of its last event, and what `--json` prints."""

from dataclasses import dataclass, field

from korg.ledger.canonical import Json

_INTERRUPTED = 130


@dataclass(frozen=True)
class RunReport:
    summary: str
    hint: str | None = None
    # Whether the run did what was asked. A preview can succeed and not land.
    success: bool = False
    landed: bool = False
    check: str = "unavailable"
    check_before: str = "unavailable"
    check_command: str | None = None
    paths: list[str] = field(default_factory=list)
    lines_added: int = 0
    lines_removed: int = 0
    tests_changed: list[str] = field(default_factory=list)
    # The seq that `korg apply` takes, and the seq of the landing.
    candidate: int | None = None
    landing: int | None = None
    # Every candidate, the best first, and what Harper found.
    ranking: list[Json] = field(default_factory=list)
    survey: Json | None = None
    # Why the run stopped, and what the builder's model said last. A claim is not a finding.
    stop: str = "finished"
    stop_detail: str = ""
    resumable: bool = False
    claim: str = ""
    warnings: list[str] = field(default_factory=list)

    @property
    def model_unusable(self) -> bool:
        """A fault of the set-up, rather than an answer."""
        return self.stop == "model_failed" and not self.paths

    @property
    def exit_code(self) -> int:
        if self.success:
            return 0
        return _INTERRUPTED if self.stop == "interrupted" else 2 if self.model_unusable else 1
