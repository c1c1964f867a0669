"""Which recorded prompt or call a delivery belongs to. Hold the project's lock."""

from dataclasses import dataclass
from itertools import count

from korg.agents import identity
from korg.agents.hooks import Payload, ToolUse
from korg.history.events import Actor, AgentToolCall, PromptArgs, body_of
from korg.ledger.events import Event, start_id
from korg.ledger.ledger import Ledger
from korg.ledger.redaction import redact_text

# The client's time for a delivery, where nothing else tells a repeat from a new call.
DELIVERED = "delivered"


@dataclass(frozen=True)
class Seen:
    """What the ledger holds under one source id."""

    source_id: str
    start: Event | None
    end: Event | None
    # Neither an end nor a gap has closed `start`.
    is_open: bool

    @property
    def is_new(self) -> bool:
        return not (self.start or self.end)


class Pairing:
    def __init__(self, ledger: Ledger, session: str, payload: Payload) -> None:
        self._ledger = ledger
        self._session = session
        self._payload = payload
        self.tags = {DELIVERED: str(payload.timestamp)} if payload.timestamp else {}

    def prompt(self) -> Seen:
        payload = self._payload
        turn = payload.turn_id
        *earlier, new = self._occurrences(identity.prompt_key(payload.prompt, turn))
        for seen in earlier:
            if self._repeats(seen.end) or (turn and self._says_the_same(seen.end)):
                return seen
        # The transcript may have been a moment ahead of the hook.
        tip = self._ledger.last(session=self._session)
        if earlier and tip and tip.recorded_by != Actor.HOOK:
            return earlier[-1] if tip.tag("source_id") == earlier[-1].source_id else new
        return new

    def beginning(self, use: ToolUse) -> Seen:
        if use.tool_use_id:
            return self._seen(identity.call_id(use.tool_use_id))
        *earlier, new = self._occurrences(identity.call_key(use.tool_name, use.tool_input))
        return next((seen for seen in earlier if self._repeats(seen.start or seen.end)), new)

    def ending(self, use: ToolUse) -> Seen:
        """The call that `use` ends. Equal calls without an id end in the order of their starts."""
        if use.tool_use_id:
            return self._seen(identity.call_id(use.tool_use_id))
        *earlier, new = self._occurrences(identity.call_key(use.tool_name, use.tool_input))
        repeated = [seen for seen in earlier if self._repeats(seen.end)]
        running = [seen for seen in earlier if seen.is_open]
        late = [seen for seen in earlier[-1:] if not seen.end]
        return [*repeated, *running, *late, new][0]

    def _occurrences(self, key: str) -> list[Seen]:
        """The recorded occurrences of `key`, and then the first unused one."""
        found: list[Seen] = []
        numbers = count(1)
        while not (found and found[-1].is_new):
            found.append(self._seen(identity.numbered(key, next(numbers))))
        return found

    def _seen(self, source_id: str) -> Seen:
        start = self._ledger.last(source_id=start_id(source_id), session=self._session)
        end = self._ledger.last(source_id=source_id, session=self._session)
        return Seen(source_id, start, end, bool(start and not self._ledger.last(started=start.seq)))

    def _repeats(self, event: Event | None) -> bool:
        return bool(event and self.tags and event.tag(DELIVERED) == self.tags[DELIVERED])

    def _says_the_same(self, prompt: Event | None) -> bool:
        call = body_of(prompt, self._ledger) if prompt else None
        said = call.args_as(PromptArgs).prompt if isinstance(call, AgentToolCall) else None
        return str(said).strip() == redact_text(self._payload.prompt).strip()
