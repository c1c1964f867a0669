"""Running the check through the Evaluator, and reporting on a builder's work."""

from korg.runtime.leader.attestation import Attestation, unmet_claim
from korg.runtime.leader.dispatcher import Dispatcher
from korg.runtime.leader.leader import Leader
from korg.runtime.leader.report import RunReport
from korg.runtime.leader.tape import ToolUse
from korg.runtime.protocol.jobs import Measure
from korg.runtime.protocol.session import Stop


def measure(
    dispatcher: Dispatcher, name: str, tree: str | None, check: str | None = None
) -> ToolUse:
    return dispatcher.work(name, Measure(), tree, check).uses[0]


def verdict(check: ToolUse) -> str:
    return str(check.outcome.result.get("check", "unavailable"))


def findings(leader: Leader, before: ToolUse, stop: Stop, attestation: Attestation) -> RunReport:
    """A report as if nothing had come of the work; the caller adds what did."""
    warnings = []
    if attestation.tests_changed:
        warnings.append(f"Tests or test settings changed: {', '.join(attestation.tests_changed)}.")
    if unmet := unmet_claim(stop.claim, attestation.paths, leader.store.paths(attestation.base)):
        warnings.append(unmet)
    if attestation.changes and stop.reason != "finished":
        warnings.append(f"The builder stopped early. {stop.detail}")
    if not attestation.changes and not before.outcome.success and leader.check:
        last_line = before.outcome.result["output"].strip().rpartition("\n")[2]
        warnings.append(
            f"The check ends with: {last_line[:200]} (`korg show {before.seq}` has it all)"
        )
    return RunReport(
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
