"""Walking back through history until each line has met the event that wrote it."""

from contextlib import suppress
from dataclasses import dataclass, replace

from korg.history import travel
from korg.history.authorship.credits import Credit, Credits, is_landing
from korg.history.authorship.lines import TracedLines
from korg.history.authorship.places import FolderAt
from korg.history.authorship.sources import (
    Opener,
    Source,
    beginnings,
    moved_apart,
    renamed_from,
    sources,
)
from korg.history.project.projects import Project
from korg.ledger.canonical import Json
from korg.ledger.events import Event
from korg.workspace.objects.database import BadObject
from korg.workspace.paths import covers
from korg.workspace.trees.meta import private_paths, read_meta

BEFORE = Credit(origin="before")


@dataclass(frozen=True)
class Trail:
    """Lines that `path` had at `place`."""

    place: FolderAt
    path: str
    sought: TracedLines


class Walk:
    """A line gets a credit only where history shows it. Any other is left out."""

    def __init__(self, project: Project, opener: Opener) -> None:
        self._project, self._opener = project, opener
        self._credits: dict[Project, Credits] = {}
        self._trails: list[Trail] = []
        # The path of each deleted version that the walk has passed.
        self._deleted: dict[str, str] = {}
        self._found: dict[int, Credit] = {}

    def add(self, trail: Trail) -> None:
        self._trails.append(trail)

    def finish(self) -> dict[int, Credit]:
        while self._trails:
            # Behind a version that was dropped or forgotten, nothing can be told.
            with suppress(BadObject):
                self._follow(self._trails.pop())
        return self._found

    def arrive(
        self,
        place: FolderAt,
        sought: TracedLines,
        change: Json,
        changes: list[Json],
        credit: Credit,
    ) -> None:
        """Account for a change made just after `place`, which wrote whatever is new in it."""
        store = place.project.store
        if old := renamed_from(store, change, changes):
            sought = self._send(place, old["path"], old["before"], sought)
        elif change["before"]:
            sought = self._send(place, change["path"], change["before"], sought)
        elif _was_unwatched(place, change["path"]):
            credit = BEFORE
        elif moved := moved_apart(place, change["after"], self._deleted):
            sought = self._send(*moved, change["after"], sought)
        self._settle(sought, credit)

    def _follow(self, trail: Trail) -> None:
        project, path, sought = trail.place.project, trail.path, trail.sought
        for seq, changes in trail.place.history():
            change = None
            for each in changes:
                if each["path"] == path:
                    change = each
                elif each["after"] is None:
                    self._deleted[each["before"]] = each["path"]
            if change is None:
                continue
            event = project.ledger.event(seq)
            # Overlapping steps report the same edits, so their versions need not line up.
            if change["after"] != sought.oid and "shared_with" not in event.body:
                sought, _ = _split(project, change["after"], sought)
            if not sought:
                return
            places = sources(project, event, path, self._opener)
            if places is not None:
                old = renamed_from(project.store, change | {"after": sought.oid}, changes) or change
                self._restored(event, replace(trail, sought=sought), old, places)
                return
            if len(changes) > 1 or not (change["before"] and change["after"]):
                before, credit = replace(trail.place, seq=event.seq - 1), self._credit(project)
                change = change | {"after": sought.oid}
                self.arrive(before, sought, change, changes, credit.of(event))
                return
            sought, written = _split(project, change["before"], sought)
            if written:
                self._settle(written, self._credit(project).of(event))
            if not sought:
                return
        self._begin(replace(trail, sought=sought))

    def _restored(self, event: Event, trail: Trail, old: Json, places: list[Source]) -> None:
        project, sought = trail.place.project, trail.sought
        # A path restore replaces the file whole. All else keeps the lines that were there.
        if event.type != travel.PATHS_RESTORED:
            sought = self._send(FolderAt.before(project, event), old["path"], old["before"], sought)
        sought = self._seek(places, sought)
        if is_landing(event) and "fork" in event.args and not places:
            self._settle(sought, self._credit(project).nobody("fork", event))

    def _begin(self, trail: Trail) -> None:
        project, first = trail.place.project, trail.place.first()
        sought, _ = _split(project, FolderAt.after(project, first).blob(trail.path), trail.sought)
        if places := beginnings(project, first, trail.path, self._opener):
            self._seek(places, sought)
        elif first.branch == project.ledger.id:
            self._settle(sought, BEFORE)

    def _seek(self, places: list[Source], sought: TracedLines) -> TracedLines:
        for place, path in places:
            if sought:
                sought = self._send(place, path, place.blob(path), sought)
        return sought

    def _send(
        self, place: FolderAt, path: str, oid: str | None, sought: TracedLines
    ) -> TracedLines:
        """Follow from `place` the lines that the version `oid` has. Returns the others."""
        there, rest = _split(place.project, oid, sought)
        if there:
            self.add(Trail(place, path, there))
        return rest

    def _settle(self, sought: TracedLines, credit: Credit) -> None:
        self._found |= dict.fromkeys(filter(None, sought.numbers), credit)

    def _credit(self, project: Project) -> Credits:
        if project not in self._credits:
            self._credits[project] = Credits(project.ledger, foreign=project is not self._project)
        return self._credits[project]


def _split(
    project: Project, oid: str | None, sought: TracedLines
) -> tuple[TracedLines, TracedLines]:
    if oid == sought.oid:
        return sought, replace(sought, numbers=[0] * len(sought.numbers))
    return sought.split(oid or "", project.store.read_blob(oid) if oid else b"")


def _was_unwatched(place: FolderAt, path: str) -> bool:
    """A step that only changed the ignore rules did not write the files that came into view."""
    store, snapshot = place.project.store, place.snapshot()
    meta = read_meta(store, snapshot)
    return covers({*meta.ignored, *meta.skipped}, path) or path in private_paths(store, snapshot)
