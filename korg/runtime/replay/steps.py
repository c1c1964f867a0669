"""One recorded step: whether it may run again, and whether it came out the same."""

from korg.ledger.events import Event
from korg.ledger.redaction import PLACEHOLDER
from korg.runtime.headless.clients import CLIENT
from korg.runtime.leader.gate import Gate
from korg.runtime.leader.services import SERVICES
from korg.runtime.leader.tape import Use
from korg.runtime.loop.session import Outcome
from korg.runtime.loop.tools import WRITING

_VERDICTS = {"check": "verdict", "exit_code": "exit code", "conflicts": "list of conflicts"}


def had_effect(use: Use) -> bool:
    result = use.outcome.result
    return use.tool in WRITING | SERVICES and ("denied" not in result or "put_back" in result)


def reason_to_adopt(use: Use, event: Event, check: str | None, gate: Gate) -> str | None:
    if use.tool == CLIENT:
        return "An outside agent made it, and replay does not run one."
    command = check if use.tool in ("check", "try_edit") else None
    if "redacted" in event.body or PLACEHOLDER in repr((use.args, command)):
        return "It has redacted fields."
    if use.outcome.result.get("timed_out"):
        return "It was stopped at a time limit, so the clock decided what it left."
    if "shared_with" in event.body:
        return "Another step wrote to the folder at the same time."
    admitted = gate.admit(use.tool, use.args)
    return denied_today(admitted) if isinstance(admitted, Outcome) else None


def denied_today(outcome: Outcome) -> str | None:
    reason = outcome.result.get("denied")
    return reason and f"Today's policy does not let it run. {reason}"


def other_verdict(recorded: Outcome, replayed: Outcome) -> str | None:
    """Output is not compared: it holds timings."""
    for key, name in _VERDICTS.items():
        then, now = recorded.result.get(key), replayed.result.get(key)
        if then != now:
            return f"Its {name} was {then}, and is {now} in the replay."
    # A command whose writes were put back counts as failed, however it ended.
    if recorded.success == replayed.success or "put_back" in recorded.result:
        return None
    if replayed.success:
        return "It failed in the run, and succeeds in the replay."
    return f"It succeeded in the run, and fails in the replay: {replayed.result['output']}"
