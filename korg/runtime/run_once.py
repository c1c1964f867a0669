"""One builder, in the user's own folder, attested."""

from dataclasses import replace

from korg.runtime.attestation import attest, built_tree
from korg.runtime.crew import Crew
from korg.runtime.measuring import findings, measure, verdict
from korg.runtime.report import Report
from korg.runtime.workers.jobs import Build

_SUMMARIES = {
    "passed": "The change is in your folder, and the check passes.",
    "failed": "The change is in your folder, but the check fails.",
    "unavailable": "The change is in your folder, unchecked: there is no check to run.",
}


def run_once(crew: Crew) -> Report:
    leader = crew.leader
    before = measure(crew, "baseline", None)
    work = crew.work("benjamin", Build(leader.order.task, before.outcome, before.duration_ms), None)
    tree = built_tree(leader.store, leader.base, work.tree, work.uses)
    attestation = attest(leader.store, leader.base, tree, leader.check)
    report = findings(leader, before, work.stop, attestation)
    if not attestation.changes:
        return report
    check = verdict(measure(crew, "final", None))
    # A check that ran before and no longer does was broken by the change.
    if check == "unavailable" != report.check_before:
        check = "failed"
    summary = _SUMMARIES[check]
    return replace(report, summary=summary, success=check != "failed", landed=True, check=check)
