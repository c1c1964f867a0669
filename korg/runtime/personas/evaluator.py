"""The Evaluator reviews contracts, and measures candidates."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from korg.runtime.checks import doubt_about
from korg.runtime.loop import Brief, Rejected, clipped, say
from korg.runtime.personas.advice import Adviser, answer_in, converted
from korg.runtime.personas.handover import bullets, found, plan_note
from korg.runtime.protocol import (
    Assignment,
    Criterion,
    Inspect,
    Measure,
    Opinion,
    Outcome,
    Package,
    Review,
    Session,
    Stop,
)
from korg.text import one_line

MAX_DIFF = 24_000

# "Add" and "write" are also common names of functions, so they count only where a verb stands.
_CREATES = re.compile(
    r"\b(?:creat|new\b|extract|introduc)"
    r"|(?:^|[.,;:] |\b(?:and|then|to) )(?:add|write|move|split|implement|build|put|set up)\b",
    re.IGNORECASE | re.MULTILINE,
)


def inspect(job: Inspect, assignment: Assignment, session: Session) -> Stop:
    defects = list(_defects(job, assignment.files))
    if not assignment.has_model:
        return _verdict(Review(not defects, " ".join(defects)))

    notes = [plan_note("plan", job.contract)]
    notes += [say("plan_defects", defects=bullets(defects))] if defects else []
    brief = Brief(job.task, assignment.files, (), job.check, notes, say("ask_review"))
    return Adviser(assignment, brief, session, lambda text: _verdict(read_review(text))).run()


def _verdict(review: Review) -> Stop:
    sent_back = f"Sent the plan back. {one_line(review.feedback, 160)}".strip()
    return found(review, "Accepted the plan." if review.accept else sent_back)


def _defects(job: Inspect, files: Sequence[str]) -> Iterator[str]:
    contract, earlier = job.contract, set[str]()
    folders = {PurePosixPath(), *(up for path in files for up in PurePosixPath(path).parents)}
    if not contract.packages:
        yield say("plan_no_packages")
    for package in contract.packages:
        if not package.task.strip():
            yield say("plan_no_task", id=package.id)
        for other in sorted(set(package.after) - earlier):
            yield say("plan_unknown_after", id=package.id, other=other)
        yield from _misplaced(package, folders, job.task)
        earlier.add(package.id)
    has_check = job.check.verdict != "unavailable"
    if not has_check and not any(criterion.command for criterion in contract.criteria):
        yield say("plan_unmeasured")


def _misplaced(package: Package, folders: set[PurePosixPath], task: str) -> Iterator[str]:
    """A package that creates files may create their folders too, which are added to `folders`."""
    for path in map(PurePosixPath, package.files):
        if path.is_absolute() or ".." in path.parts:
            yield say("plan_outside", id=package.id, path=path)
        elif _CREATES.search(package.task) or f"{path.parent}/" in task:
            folders.update(path.parents)
        elif path.parent not in folders:
            yield say("plan_no_folder", id=package.id, path=path, folder=path.parent)


def measure(job: Measure, assignment: Assignment, session: Session) -> Stop:
    check = session.use("check", {})
    runs = [session.use("run", {"command": c.command}) if c.command else None for c in job.criteria]
    ran = [run.success for run in runs if run and not run.denied]
    detail = (doubt_about(check) or f"check {check.verdict}").capitalize()
    detail += f", {sum(ran)} of {len(ran)} measured criteria met" if ran else ""
    if not (assignment.has_model and job.diff):
        return Stop("finished", f"{detail}.")

    def report(text: str) -> Stop:
        opinion = read_opinion(text)
        return found(opinion, f"{detail}; the model's opinion is {opinion.score} of 10.")

    results = "\n".join(map(_result, job.criteria, runs))
    notes = [say("change", diff=clipped(job.diff, MAX_DIFF)), results]
    brief = Brief(job.task, assignment.files, (), check, notes, say("ask_opinion"))
    stop = Adviser(assignment, brief, session, report).run()
    return stop if stop.findings else Stop("finished", f"{detail}; the model gave no opinion.")


def _result(criterion: Criterion, run: Outcome | None) -> str:
    if run is None or run.denied:
        return say("criterion_unmeasured", text=criterion.text)
    return say("criterion_met" if run.success else "criterion_unmet", text=criterion.text)


def read_review(reply: str) -> Review:
    return converted(answer_in(reply, "accept", "ask_review"), Review)


def read_opinion(reply: str) -> Opinion:
    fields = answer_in(reply, "score", "ask_opinion")
    score = converted(fields["score"], float)
    if not 0 <= score <= 10:
        raise Rejected(say("bad_field", error="`score` is not from 0 to 10"))
    return converted(fields | {"score": round(score)}, Opinion)
