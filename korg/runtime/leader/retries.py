"""A retry is an event, in the form that korg 0.1 gives it."""

from uuid import UUID

from korg.history.record.recorder import EventContext, Recorder
from korg.history.runs import EFFECT_RETRYING


def record_retry(
    recorder: Recorder, where: EventContext, effect: int, attempt: int, reason: str
) -> None:
    """`effect` is the seq of the event whose work is tried again."""
    fields = {
        "plan_id": str(UUID(int=0)),
        "step_target": where.tags.get("worker", "leader"),
        "effect_id": effect,
        "retry_count": attempt,
        "reason": reason,
    }
    recorder.record(EFFECT_RETRYING, fields, where)
