"""A campaign: build in a worktree, measure in another, and land only what holds up."""

from dataclasses import asdict, replace

from korg.errors import Refusal
from korg.history.runs import CANDIDATE
from korg.history.states import changes_field
from korg.ledger.events import Event
from korg.runtime.attestation import Attestation, attest, built_tree
from korg.runtime.building import build, findings, measure, verdict
from korg.runtime.landing import land
from korg.runtime.leader import LEADER, Leader
from korg.runtime.report import Report


def run_campaign(leader: Leader, *, unchecked: bool) -> Report:
    """`unchecked` lets a change land when there is no check to run."""
    with leader.leading():
        before = measure(leader, "baseline", leader.base)
        work = build(leader, before, leader.base)
        tree = built_tree(leader.store, leader.base, work)
        attestation = attest(leader.store, leader.base, tree, leader.check)
        report = findings(leader, before, work, attestation)
        if attestation.changes:
            report = _conclude(leader, _judge(leader, attestation), report, unchecked)
        leader.complete(asdict(report), report.landed)
    return report


def _judge(leader: Leader, attestation: Attestation) -> Event:
    """Fresh worktrees hold only what would land, whatever else the builder left in its own."""
    own = check = verdict(measure(leader, "candidate", attestation.tree))
    if own == "passed" and attestation.tests_changed:
        check = verdict(measure(leader, "original-tests", attestation.tree_with_original_tests))
    fields = {
        "base": attestation.base,
        "tree": attestation.tree,
        "changes": changes_field(attestation.changes),
        "check": check,
        "check_with_own_tests": own,
        "tests_changed": attestation.tests_changed,
    }
    return leader.recorder.record(CANDIDATE, fields, leader.where)


def _conclude(leader: Leader, candidate: Event, report: Report, unchecked: bool) -> Report:
    check = candidate.body["check"]
    report = replace(report, check=check, candidate=candidate.seq)
    if check == "passed" or (check == report.check_before == "unavailable" and unchecked):
        try:
            landing = land(leader.recorder, candidate, LEADER)
        except Refusal as refusal:
            return replace(report, summary=refusal.message, hint=refusal.hint)
        summary = "Landed as uncommitted changes" + ("." if check == "passed" else ", unchecked.")
        return replace(report, summary=summary, hint=None, landed=True, landing=landing.seq)
    if candidate.body["check_with_own_tests"] == "passed":
        why = "the check passes only with the changed tests"
    elif check == "failed":
        why = "the check fails"
    else:
        why = "there is no check to run"
    return replace(report, summary=f"Nothing landed: {why}.")
