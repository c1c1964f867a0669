"""Who does which job. A worker imports only its own persona, as a run starts many workers."""

from korg.runtime.agent.session import Session, Stop
from korg.runtime.workers.jobs import Build, Explore, Inspect, Integrate, Measure, Plan
from korg.runtime.workers.protocol import Assignment


def perform(assignment: Assignment, session: Session) -> Stop:
    match job := assignment.job:
        case Explore():
            from korg.runtime.personas.harper import explore

            return explore(job, assignment, session)
        case Plan():
            from korg.runtime.personas.captain import plan

            return plan(job, assignment, session)
        case Inspect():
            from korg.runtime.personas.evaluator import inspect

            return inspect(job, assignment, session)
        case Build():
            from korg.runtime.personas.benjamin import build

            return build(job, assignment, session)
        case Integrate():
            from korg.runtime.personas.lucas import integrate

            return integrate(job, assignment, session)
        case Measure():
            from korg.runtime.personas.evaluator import measure

            return measure(job, assignment, session)
