"""How a run ended. This is the result of its last event, and what `--json` prints."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Report:
    summary: str
    hint: str | None = None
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
    # Why the builder stopped, and what its model said last. A claim is not a finding.
    stop: str = "finished"
    stop_detail: str = ""
    claim: str = ""
    warnings: list[str] = field(default_factory=list)

    def exit_code(self, success: bool) -> int:
        """A model that cannot be reached or used is a fault of the set-up, not an answer."""
        if success:
            return 0
        return 2 if self.stop == "model_failed" and not self.paths else 1
