"""Adds up the list prices of model calls."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from korg.history.events import AgentToolCall, InferenceArgs, InferenceResult, body_of
from korg.history.sessions.prices import cost_usd
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.text import dollars


class Cost(Struct, frozen=True):
    """The sum over the calls that have a list price, and how many calls have none."""

    known_usd: float = 0.0
    unpriced_calls: int = 0

    @property
    def usd(self) -> float | None:
        """The whole cost. It is None unless every call has a price."""
        return None if self.unpriced_calls else round(self.known_usd, 8) or None

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.known_usd + other.known_usd, self.unpriced_calls + other.unpriced_calls)

    def __str__(self) -> str:
        """Such as "$0.42", or "≥$0.42" if some calls have no price. It is empty if none has."""
        if not self.known_usd:
            return ""
        amount = round(self.known_usd, 3) or max(self.known_usd, 1e-6)
        return "≥" * bool(self.unpriced_calls) + dollars(amount)

    def in_words(self) -> str:
        """Such as "$0.42 at list price", or nothing."""
        return f"{self} at list price" if self.known_usd else ""


@dataclass
class Bill:
    """The model calls of a prompt or a session. Each is priced once, when a cost is asked for."""

    seqs: list[int] = field(default_factory=list)
    # How many of them are priced, and their sum.
    _priced: tuple[int, Cost] = field(default=(0, Cost()), compare=False)

    @property
    def priced(self) -> int:
        return self._priced[0]

    def cost(self, ledger: Ledger) -> Cost:
        for _ in self.pricing(ledger):
            pass
        return self._priced[1]

    def pricing(self, ledger: Ledger) -> Iterator[int]:
        """Prices the new calls, and yields each one's seq. A caller may stop, and go on later."""
        done, total = self._priced
        for seq in self.seqs[done:]:
            total += cost_of(ledger, ledger.event(seq))
            done += 1
            self._priced = done, total
            yield seq


def cost_of(ledger: Ledger, event: Event) -> Cost:
    """The cost of one model call, at the prices of the day on which it was made."""
    call = body_of(event, ledger)
    if not isinstance(call, AgentToolCall):
        return Cost()
    usage = call.usage
    if usage.total == 0 or (usage.total is None and not call.success):
        return Cost()
    # A run knows the server that it called, and has recorded that server's price.
    if recorded := call.result_as(InferenceResult).microdollars:
        return Cost(recorded / 1e6)
    args, at = call.args_as(InferenceArgs), None
    with suppress(ValueError):
        at = datetime.fromisoformat(event.timestamp or "").astimezone()
    price = cost_usd(args.model, usage, args.provider, at=at)
    return Cost(price) if price else Cost(unpriced_calls=1)
