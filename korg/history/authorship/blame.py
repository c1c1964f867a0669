"""For each line of a file, the event, agent and prompt that wrote it."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache

from korg.errors import Refusal
from korg.history.authorship.credits import NOBODY, Credit
from korg.history.authorship.lines import Sought
from korg.history.authorship.versions import Version, version_at, version_now
from korg.history.authorship.walk import Trail, Walk
from korg.history.project.origins import project_with_ledger
from korg.history.project.projects import Project
from korg.text import one_line
from korg.workspace.objects.database import BadObject

__all__ = ["NOBODY", "Credit", "Line", "blame"]

_UNKNOWN = Credit(origin="unknown")
_UNRECORDED = Credit(origin="unrecorded")


@dataclass(frozen=True, kw_only=True)
class Line(Credit):
    """`text` has no line end, and a byte that is not UTF-8 is U+FFFD. It may hold escape codes."""

    line: int
    text: str


def blame(project: Project, path: str, seq: int | None = None) -> list[Line]:
    """`path` counts from the project's root. Without `seq`, the file as it is now."""
    version = version_now(project, path) if seq is None else version_at(project, path, seq)
    if b"\0" in version.data[:8000]:  # As git decides it.
        raise Refusal(
            f"{one_line(path)} is binary, so it has no lines.",
            "`korg log --path FILE` lists the steps that changed it.",
        )
    sought = Sought.whole(version.oid, version.data)
    found = _credits(project, path, version, sought)
    return [
        Line(line=number, text=text, **vars(found.get(number, _UNKNOWN)))
        for number, text in enumerate(sought.text.decode(errors="replace").split("\n")[:-1], 1)
    ]


def _credits(project: Project, path: str, version: Version, sought: Sought) -> dict[int, Credit]:
    with ExitStack() as opened:

        @cache
        def opener(ledger_id: str) -> Project | None:
            if ledger_id == project.ledger.id:
                return project
            other = project_with_ledger(ledger_id, project.home)
            return other and opened.enter_context(other)

        walk = Walk(project, opener)
        change = next((change for change in version.unrecorded if change["path"] == path), None)
        if change:
            with suppress(BadObject):
                walk.arrive(version.place, sought, change, version.unrecorded, _UNRECORDED)
        else:
            walk.add(Trail(version.place, path, sought))
        return walk.finish()
