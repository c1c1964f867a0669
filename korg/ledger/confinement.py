"""Which sandbox some commands ran in, as events record it and as every view words it."""

from collections.abc import Iterable
from dataclasses import dataclass

from korg.ledger.canonical import Json
from korg.ledger.events import TOOL_CALL, Event
from korg.ledger.untrusted import as_object, as_text
from korg.text import one_line

_STARTS = ("RunStarted", "WorkerPlaced")
_LONGEST_NAME = 40
_LONGEST_GAP = 400


@dataclass(frozen=True)
class Confinement:
    # The sandbox's back end, or None if the commands ran without one.
    name: str | None
    # A sentence for each thing that it could not enforce. None if that was not recorded.
    gaps: tuple[str, ...] | None = ()

    @property
    def title(self) -> str:
        if self.name is None:
            return "unconfined"
        return f"confined by {one_line(self.name, _LONGEST_NAME)}"

    def lines(self) -> list[str]:
        """The title, and then what was not enforced."""
        if self.name is None:
            return [f"{self.title}, with all of the user's rights"]
        if self.gaps is None:
            return [f"{self.title}; what that could not enforce was not recorded"]
        return [self.title, *(f"not enforced: {one_line(gap, _LONGEST_GAP)}" for gap in self.gaps)]

    def as_json(self) -> Json:
        return {"name": self.name, "gaps": None if self.gaps is None else list(self.gaps)}


def titles(sandboxes: Iterable[Confinement]) -> str:
    """For a view that has no room for the gaps."""
    return " and ".join(dict.fromkeys(each.title for each in sandboxes))


def labelled(sandboxes: Iterable[Confinement], label: str = "sandbox") -> list[tuple[str, str]]:
    """The lines of each, as rows of a list of facts."""
    lines = (line for each in sandboxes for line in each.lines())
    return [("" if row else label, line) for row, line in enumerate(lines)]


def confinement_of(event: Event) -> Confinement | None:
    """What a run's start, a cluster worker or a landing says of its sandbox. It never raises."""
    if event.type not in (*_STARTS, TOOL_CALL):
        return None
    if stated := as_object(event.outline.get("sandbox")):
        gaps = stated.get("gaps")
        is_list = isinstance(gaps, list) and all(isinstance(gap, str) for gap in gaps)
        return Confinement(as_text(stated.get("name")), tuple(stated["gaps"]) if is_list else None)
    if event.type == TOOL_CALL:
        return None
    # korg 0.2 had one back end, and recorded only whether it was used.
    return Confinement("bubblewrap" if event.outline.get("confined") is True else None, None)


def confinements_in(events: Iterable[Event]) -> list[Confinement]:
    """Each different one, in the order of first use."""
    return list(dict.fromkeys(filter(None, map(confinement_of, events))))
