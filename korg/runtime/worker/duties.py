"""Who does which job. The workers' parent imports every persona, so that no worker has to."""

from korg.runtime.loop.session import Session, Stop
from korg.runtime.personas.benjamin import build
from korg.runtime.personas.captain import plan
from korg.runtime.personas.evaluator import inspect, measure
from korg.runtime.personas.harper import explore
from korg.runtime.personas.lucas import integrate
from korg.runtime.protocol.jobs import Build, Explore, Inspect, Integrate, Measure, Plan
from korg.runtime.protocol.messages import Assignment


def perform(assignment: Assignment, session: Session) -> Stop:
    match job := assignment.job:
        case Explore():
            return explore(job, assignment, session)
        case Plan():
            return plan(job, assignment, session)
        case Inspect():
            return inspect(job, assignment, session)
        case Build():
            return build(job, assignment, session)
        case Integrate():
            return integrate(job, assignment, session)
        case Measure():
            return measure(job, assignment, session)
