"""How a worker does each job, with a model or without."""

from korg.runtime.agent.context import relevant_files
from korg.runtime.agent.loop import Brief, run_agent
from korg.runtime.agent.persona import load_persona
from korg.runtime.agent.session import Session, Stop
from korg.runtime.workers.jobs import Build, Measure
from korg.runtime.workers.protocol import Assignment

SHOWN_FILES = 5


def perform(assignment: Assignment, session: Session) -> Stop:
    has_model = assignment.has_model
    match assignment.job:
        case Measure():
            session.use("check", {})
            return Stop("finished")
        case Build() as job:
            return _build(job, assignment, session, has_model)
    return Stop("gave_up")


def _build(job: Build, assignment: Assignment, session: Session, has_model: bool) -> Stop:
    root, files = assignment.folder, assignment.files
    if not has_model:
        from korg.runtime.repair.search import search_repair

        return search_repair(job.task, root, files, job.check, job.check_ms, session)
    failing = "" if job.check.success else job.check.result["output"]
    shown = relevant_files(root, files, job.task, failing, SHOWN_FILES)
    brief = Brief(job.task, files, shown, job.check)
    return run_agent(load_persona(assignment.persona), brief, session)
