"""One builder, in the user's own folder, attested."""

from dataclasses import asdict, replace

from korg.runtime.attestation import attest, built_tree
from korg.runtime.building import build, findings, measure, verdict
from korg.runtime.leader import Leader
from korg.runtime.report import Report

_SUMMARIES = {
    "passed": "The change is in your folder, and the check passes.",
    "failed": "The change is in your folder, but the check fails.",
    "unavailable": "The change is in your folder, unchecked: there is no check to run.",
}


def run_once(leader: Leader) -> Report:
    with leader.leading():
        before = measure(leader, "baseline", None)
        work = build(leader, before, None)
        tree = built_tree(leader.store, leader.base, work)
        attestation = attest(leader.store, leader.base, tree, leader.check)
        report = findings(leader, before, work, attestation)
        if attestation.changes:
            check = verdict(measure(leader, "final", None))
            report = replace(report, summary=_SUMMARIES[check], landed=True, check=check)
        leader.complete(asdict(report), succeeded(report))
    return report


def succeeded(report: Report) -> bool:
    return report.landed and report.check != "failed"
