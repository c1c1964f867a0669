"""What one request adds to its conversation, and whose conversation that is."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from korg.agents.identity import fingerprint, session_name
from korg.agents.registry import all_agents
from korg.capture.proxy.dialects.shapes import Item, Prompt, Result, Said, ToolCall
from korg.ledger.canonical import Json

# Of a client that does not say what it is.
AGENT = "agent:proxied"

_PLAIN_ID = re.compile(r"[\w.-]{1,100}", re.ASCII)


@dataclass(frozen=True)
class Speaker:
    session: str
    agent: str = AGENT
    sub_agent: str | None = None


@dataclass(frozen=True)
class Answer:
    """A result, with the call that the history shows for it."""

    call: ToolCall
    result: Result
    # The same whenever a request repeats this result.
    key: str
    # No model turn follows it.
    is_new: bool


@dataclass(frozen=True)
class Ask:
    model: object
    # The same for a retry of this request, and for no other request of the conversation.
    place: str
    # By key, those that no model turn follows.
    prompts: dict[str, Prompt]
    answers: list[Answer]
    # The calls that the conversation went on from without a result.
    skipped: list[ToolCall]
    # No model turn came before it.
    is_opening: bool


def speaker_in(headers: Mapping[str, str]) -> Speaker | None:
    def named(header: str) -> str | None:
        value = headers.get(header)
        return value and (value if _PLAIN_ID.fullmatch(value) else fingerprint(value))

    for agent in all_agents():
        session, sub_agent = agent.sender(named)
        if session:
            return Speaker(
                session_name(agent.name, session), agent.agent_name(sub_agent), sub_agent
            )
    session = named("session-id") or named("x-session-id")
    return Speaker(session_name("proxy", session)) if session else None


def speaker_by_start(request: Json, items: list[Item]) -> Speaker:
    first = next((item.text for item in items if isinstance(item, Prompt)), None)
    return Speaker(session_name("proxy", fingerprint(request.get("conversation") or first)))


def ask_of(request: Json, items: list[Item], agent: str) -> Ask:
    keys = [fingerprint([agent, request.get("previous_response_id")])]
    for item in items:
        keys.append(fingerprint([keys[-1], vars(item)]))
    turns = (at for at, item in enumerate(items, 1) if isinstance(item, Said | ToolCall))
    last_turn = max(turns, default=0)
    prompts, answers = {}, []
    waiting: list[ToolCall] = []
    for at, item in enumerate(items, 1):
        if isinstance(item, ToolCall):
            waiting.append(item)
        elif isinstance(item, Result):
            answers.append(Answer(_take(waiting, item), item, keys[at], at > last_turn))
        elif isinstance(item, Prompt) and at > last_turn:
            prompts[keys[at]] = item
    is_opening = not (last_turn or request.get("previous_response_id"))
    skipped = waiting if prompts else []
    return Ask(request.get("model"), keys[-1], prompts, answers, skipped, is_opening)


def _take(waiting: list[ToolCall], result: Result) -> ToolCall:
    """The call that `result` answers. A server that keeps the history leaves only its id."""
    for call in _candidates(waiting, result):
        waiting.remove(call)
        return replace(call, id=call.id or result.id)
    return ToolCall(result.id, result.name or "", {})


def _candidates(waiting: list[ToolCall], result: Result) -> Iterator[ToolCall]:
    yield from (call for call in waiting if result.id and call.id == result.id)
    for call in waiting:
        if not (call.id and result.id) and result.name in (None, call.name):
            yield call
