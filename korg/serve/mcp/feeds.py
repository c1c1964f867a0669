"""Queries for the events that a resource lists, and that a subscription to it watches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from korg.history.events import AgentToolCall
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.serve.mcp.addresses import Address


@dataclass(frozen=True)
class Feed:
    """The events that the index finds by `where`, and `keep` lets through."""

    ledger: Ledger | None
    where: dict[str, Any] = field(default_factory=dict)
    keep: Callable[[Event], bool] = lambda event: True

    def after(self, cursor: int | None) -> Iterator[Event]:
        """Oldest first."""
        return self._find(after=cursor or 0)

    def before(self, cursor: int | None) -> Iterator[Event]:
        """Newest first."""
        through = MAX_SAFE_INTEGER if cursor is None else cursor - 1
        return self._find(through=through, newest_first=True)

    def _find(self, **span: Any) -> Iterator[Event]:
        return filter(self.keep, self.ledger.find(**span, **self.where) if self.ledger else ())


def event_named(ledger: Ledger | None, address: Address) -> Event:
    seq = address.seq
    event = ledger.last(through=seq) if ledger else None
    if event is None or event.seq != seq:
        raise address.refusal("not_found", f"There is no event {seq}.")
    return event


def everything(ledger: Ledger | None, address: Address) -> Feed:
    return Feed(ledger)


def root_prompts(ledger: Ledger | None, address: Address) -> Feed:
    return Feed(ledger, {"tool": PROMPT}, lambda event: event.parent is None)


def of_agent(ledger: Ledger | None, address: Address) -> Feed:
    return Feed(ledger, {"agent": address.variable})


def session_events(ledger: Ledger | None, address: Address) -> Feed:
    """A root and all that descends from it."""
    root = event_named(ledger, address)
    if root.parent is not None:
        raise address.refusal(
            "not_found", f"Event {root.seq} starts no session: its cause is event {root.parent}."
        )
    where, root_id = {"session": root.session}, root.id
    if agent := address.query.get("source_agent"):
        where["agent"] = agent
    return Feed(ledger, where, lambda event: event.root_id == root_id)


def session_calls(ledger: Ledger | None, address: Address) -> Feed:
    feed = session_events(ledger, address)
    return Feed(ledger, feed.where | {"type": AgentToolCall.TYPE}, feed.keep)
