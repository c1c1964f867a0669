"""Reports how a run ended. The report is its last event, and what `--json` prints."""

from dataclasses import dataclass, field

from korg.ledger.canonical import Json
from korg.runtime.checks import doubt_about
from korg.runtime.leader.attestation import Attestation, unmet_claim
from korg.runtime.leader.tape import ToolUse
from korg.runtime.loop import is_question
from korg.runtime.protocol import Stop
from korg.workspace.objects import Store

_INTERRUPTED = 130
_IF_A_QUESTION = "If you want only an answer, ask with `korg --mode research --goal`."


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
    # What the output of a check that `passed` shows against that.
    check_doubt: str | None = None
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
    # The tests that fail without the change and pass with it, and those that stand against it.
    evidence: list[str] = field(default_factory=list)
    failing: list[str] = field(default_factory=list)
    # Tests that failed before too, and that the goal is not about.
    still_failing: list[str] = field(default_factory=list)
    # Tests that both passed and failed on the same files.
    flaky: list[str] = field(default_factory=list)
    # The builder's whole reply, if it changed no file or the mode is `research`.
    answer: str = ""
    # What the model calls cost at list prices, or None if a price is not known.
    cost_usd: float | None = None
    # Whether the change is the repair search's, made as a rival to the model.
    from_repair_search: bool = False
    # The files, and hunks as `path:line`, that the builder changed and the fix does not need.
    left_out: list[str] = field(default_factory=list)

    @property
    def model_unusable(self) -> bool:
        """Whether the model failed before any file changed, which is a fault of the set-up."""
        return self.stop == "model_failed" and not self.paths

    @property
    def exit_code(self) -> int:
        if self.success:
            return 0
        return _INTERRUPTED if self.stop == "interrupted" else 2 if self.model_unusable else 1


def report_on(
    store: Store,
    task: str,
    check: str | None,
    before: ToolUse,
    stop: Stop,
    attestation: Attestation,
) -> RunReport:
    """A report that says that no file changed. The caller adds what became of the work."""
    warnings = []
    if attestation.tests_changed:
        warnings.append(f"Tests or test settings changed: {', '.join(attestation.tests_changed)}.")
    unmet = unmet_claim(stop.claim, attestation.paths, store.paths(attestation.base))
    # The answer to a question may tell of an earlier change. Any other such claim is false.
    is_answer = stop.answered and not attestation.changes and (is_question(task) or not unmet)
    if unmet and not is_answer:
        warnings.append(unmet)
    if attestation.changes and stop.reason != "finished":
        warnings.append(f"The builder stopped early. {stop.detail}")
    if not attestation.changes and not before.outcome.success and check:
        last_line = before.outcome.output.strip().rpartition("\n")[2]
        warnings.append(
            f"The check ends with: {last_line[:200]} (`korg show {before.seq}` has it all)"
        )
    summary = f"No file changed. {stop.detail}".strip()
    if is_answer:
        red = ", and the check still fails" if before.outcome.verdict == "failed" else ""
        summary = f"Answered. No file changed{red}."
    # Words that do not do the task are shown whole too, as they may be all that was wanted.
    has_words = not (attestation.changes or stop.cut_short)
    is_doubtful = has_words and stop.claim and stop.reason != "blocked" and not stop.answered
    return RunReport(
        summary,
        stop.hint or (_IF_A_QUESTION if is_doubtful else None),
        success=is_answer,
        answer=stop.claim if has_words else "",
        check=before.outcome.verdict,
        check_before=before.outcome.verdict,
        check_command=check,
        check_doubt=None if attestation.changes else doubt_about(before.outcome),
        paths=attestation.paths,
        lines_added=attestation.lines_added,
        lines_removed=attestation.lines_removed,
        tests_changed=attestation.tests_changed,
        stop=stop.reason,
        stop_detail=stop.detail,
        claim=stop.claim,
        warnings=warnings,
    )
