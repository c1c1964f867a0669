"""Runs one builder in the user's own folder, and reports what it really changed."""

import msgspec

from korg.history.events import Actor, Candidate
from korg.history.restore import Landing, apply
from korg.runtime.campaign import Attempt, as_given, conclude_in_place, judge, runnable
from korg.runtime.leader import Dispatcher, RunReport, WorkResult, attest, report_on
from korg.runtime.loop import say
from korg.runtime.protocol import Build


def run_once(dispatcher: Dispatcher) -> RunReport:
    leader = dispatcher.leader
    before = runnable(dispatcher.measure("baseline", None))
    # The search makes wrong edits and takes them back, which could undo an edit of the user's.
    aside = None if dispatcher.has_model(Build) else leader.base
    job = Build(leader.order.task, before.outcome, before.duration_ms)
    work = _build(dispatcher, job, aside)
    tree = dispatcher.without_scratch("benjamin", job, aside, work)
    attestation = attest(leader.store, leader.base, tree, leader.check)
    report = report_on(leader.store, job.task, leader.check, before, work.stop, attestation)
    if not attestation.changes:
        return report
    if aside:
        last = work.uses[-1].outcome
        candidate = Candidate(leader.base, tree, attestation.changes, last.verdict)
        apply(leader.recorder, Landing(leader.record_candidate(candidate, last)), Actor.LEADER)
    attempt = Attempt("final", "", tree, work.stop, ())
    best = judge(dispatcher, attempt, as_given(leader.order.task), before, in_place=True)
    return conclude_in_place(best, report)


def _build(dispatcher: Dispatcher, job: Build, tree: str | None) -> WorkResult:
    """Have the builder work, and go on for as long as a remark comes after its last turn."""
    leader, name, round = dispatcher.leader, "benjamin", 1
    work = dispatcher.work(name, job, tree)
    while remark := leader.remarks.send_back(round, [name]):
        leader.conversation += "\n\n" + say("sent_back", claim=work.stop.claim, text=remark)
        round += 1
        name, check = f"benjamin-r{round}", dispatcher.measure(f"start-r{round}", tree)
        more = dispatcher.work(name, msgspec.structs.replace(job, check=check.outcome), tree)
        work = WorkResult(more.stop, work.uses + more.uses)
    return work
