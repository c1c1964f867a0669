"""The parts that every run shares: measure, build, and report what was measured."""

from korg.runtime.attestation import Attestation, unmet_claim
from korg.runtime.leader import BUILDER, EVALUATOR, Leader, Work
from korg.runtime.report import Report
from korg.runtime.workers.jobs import Build, Measure
from korg.runtime.workers.scribe import Use


def measure(leader: Leader, name: str, tree: str | None) -> Use:
    return leader.work(name, EVALUATOR, Measure(), tree).uses[0]


def verdict(check: Use) -> str:
    return str(check.outcome.result.get("check", "unavailable"))


def build(leader: Leader, before: Use, tree: str | None) -> Work:
    job = Build(leader.task, before.outcome, before.duration_ms)
    return leader.work(BUILDER, BUILDER, job, tree)


def findings(leader: Leader, before: Use, work: Work, attestation: Attestation) -> Report:
    """A report as if nothing had come of the work; the caller adds what did."""
    stop, warnings = work.stop, []
    if attestation.tests_changed:
        warnings.append(f"Tests or test settings changed: {', '.join(attestation.tests_changed)}.")
    if unmet := unmet_claim(stop.claim, attestation.paths, leader.store.paths(attestation.base)):
        warnings.append(unmet)
    if attestation.changes and stop.reason != "finished":
        warnings.append(f"The builder stopped early. {stop.detail}")
    return Report(
        f"No file changed. {stop.detail}".strip(),
        stop.hint,
        check=verdict(before),
        check_before=verdict(before),
        check_command=leader.check,
        paths=attestation.paths,
        lines_added=attestation.lines_added,
        lines_removed=attestation.lines_removed,
        tests_changed=attestation.tests_changed,
        stop=stop.reason,
        stop_detail=stop.detail,
        claim=stop.claim,
        warnings=warnings,
    )
