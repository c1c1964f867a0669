"""Walks back through history until each line has met the event that wrote it."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache

from korg.history.authorship.credits import Credit, Credits, landing_of
from korg.history.authorship.folders import FolderAt
from korg.history.authorship.lines import TracedLines
from korg.history.authorship.sources import (
    Source,
    first_sources,
    moved_apart,
    renamed_from,
    sources,
)
from korg.history.events import AnyEvent, PathsRestored
from korg.history.project import Project, project_with_ledger
from korg.ledger.events import Event
from korg.workspace.objects import BadObject
from korg.workspace.paths import covers
from korg.workspace.trees import Change, private_paths, read_meta

BEFORE = Credit(origin="before")


@dataclass(frozen=True)
class Trail:
    """Lines of `path` in `folder` whose author is still to be found."""

    folder: FolderAt
    path: str
    lines: TracedLines


class Walk:
    """Follows lines back in time. One whose author history does not show gets no credit."""

    def __init__(self, project: Project, opened: ExitStack) -> None:
        """`opened` closes the stores of the forks and parents that the walk enters."""
        self._project, self._opened, self._opener = project, opened, cache(self._open)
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
        folder: FolderAt,
        lines: TracedLines,
        change: Change,
        changes: list[Change],
        credit: Credit,
    ) -> None:
        """Credits the new lines of a change made just after `folder`, and follows the others."""
        store = folder.project.store
        if old := renamed_from(store, change, changes):
            lines = self._pass_on(folder, old.path, old.before, lines)
        elif change.before:
            lines = self._pass_on(folder, change.path, change.before, lines)
        elif _was_unwatched(folder, change.path):
            credit = BEFORE
        elif moved := moved_apart(folder, lines.oid, self._deleted):
            lines = self._pass_on(*moved, change.after, lines)
        self._give_credit(lines, credit)

    def _follow(self, trail: Trail) -> None:
        project, path, lines = trail.folder.project, trail.path, trail.lines
        for seq, changes in trail.folder.history():
            change = None
            for each in changes:
                if each.path == path:
                    change = each
                elif each.before and each.after is None:
                    self._deleted[each.before] = each.path
            if change is None:
                continue
            event = project.ledger.event(seq)
            # Overlapping steps report the same edits, so their versions need not line up.
            if change.after != lines.oid and not AnyEvent.of(event, project.ledger).shared_with:
                lines, _ = _split(project, change.after, lines)
            if not lines:
                return
            places = sources(project, event, path, self._opener)
            if places is not None:
                old = renamed_from(project.store, replace(change, after=lines.oid), changes)
                self._restored(event, replace(trail, lines=lines), old or change, places)
                return
            if len(changes) > 1 or not (change.before and change.after):
                before, credit = replace(trail.folder, seq=event.seq - 1), self._credits_in(project)
                change = replace(change, after=lines.oid)
                self.arrive(before, lines, change, changes, credit.of(event))
                return
            lines, written = _split(project, change.before, lines)
            if written:
                self._give_credit(written, self._credits_in(project).of(event))
            if not lines:
                return
        self._reach_start(replace(trail, lines=lines))

    def _restored(self, event: Event, trail: Trail, old: Change, places: list[Source]) -> None:
        project, lines = trail.folder.project, trail.lines
        # A path restore replaces the file whole. All else keeps the lines that were there.
        if event.type != PathsRestored.TYPE:
            lines = self._pass_on(FolderAt.before(project, event), old.path, old.before, lines)
        lines = self._pass_to_sources(places, lines)
        if (landing := landing_of(event)) and landing.fork and not places:
            self._give_credit(lines, self._credits_in(project).nobody("fork", event))

    def _reach_start(self, trail: Trail) -> None:
        project, first = trail.folder.project, trail.folder.first()
        lines, _ = _split(project, FolderAt.after(project, first).blob(trail.path), trail.lines)
        if places := first_sources(project, first, trail.path, self._opener):
            self._pass_to_sources(places, lines)
        elif first.branch == project.ledger.id:
            self._give_credit(lines, BEFORE)

    def _pass_to_sources(self, places: list[Source], lines: TracedLines) -> TracedLines:
        for folder, path in places:
            if lines:
                lines = self._pass_on(folder, path, folder.blob(path), lines)
        return lines

    def _pass_on(
        self, folder: FolderAt, path: str, oid: str | None, lines: TracedLines
    ) -> TracedLines:
        """Follows from `folder` the lines that the version `oid` has. Returns the others."""
        there, rest = _split(folder.project, oid, lines)
        if there:
            self.add(Trail(folder, path, there))
        return rest

    def _give_credit(self, lines: TracedLines, credit: Credit) -> None:
        self._found |= dict.fromkeys(filter(None, lines.numbers), credit)

    def _open(self, ledger_id: str) -> Project | None:
        if ledger_id == self._project.ledger.id:
            return self._project
        other = project_with_ledger(ledger_id, self._project.home)
        return other and self._opened.enter_context(other)

    def _credits_in(self, project: Project) -> Credits:
        if project not in self._credits:
            self._credits[project] = Credits(project.ledger, foreign=project is not self._project)
        return self._credits[project]


def _split(
    project: Project, oid: str | None, lines: TracedLines
) -> tuple[TracedLines, TracedLines]:
    if oid == lines.oid:
        return lines, replace(lines, numbers=[0] * len(lines.numbers))
    return lines.split(oid or "", project.store.read_blob(oid) if oid else b"")


def _was_unwatched(folder: FolderAt, path: str) -> bool:
    """Whether the path was ignored, skipped or private, so that its lines need not be new."""
    store, snapshot = folder.project.store, folder.snapshot()
    meta = read_meta(store, snapshot)
    return covers({*meta.ignored, *meta.skipped}, path) or path in private_paths(store, snapshot)
