"""Finds the event, agent and prompt that wrote each line of a file, by walking back in history."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

from korg.errors import KorgError, Refusal
from korg.history.authorship.credits import Credit, credit_of, credit_to_nobody, landing_of
from korg.history.authorship.folders import FolderAt
from korg.history.authorship.sources import Source, first_sources, moved_from, renamed_from, sources
from korg.history.authorship.through_git import UNSURE, Arrival, ThroughGit
from korg.history.authorship.versions import stored_text
from korg.history.events import AnyEvent, PathsRestored
from korg.history.project import Project, project_with_ledger
from korg.history.read import TracedLines, UserGit, require_snapshot, snapshot_of
from korg.history.record import project_folder
from korg.history.restore import snapshot_settings, target_after
from korg.ledger.events import Event
from korg.text import one_line
from korg.workspace.content import MOST_IN_MEMORY, TELLING_BYTES, is_binary
from korg.workspace.objects import EMPTY_TREE, LINK, BadObject, Tree, object_id
from korg.workspace.paths import covers
from korg.workspace.trees import Change, Snapshot, changes, private_tree, read_meta

_UNKNOWN = Credit(origin="unknown")
_UNRECORDED = Credit(origin="unrecorded")
BEFORE = Credit(origin="before")


@dataclass(frozen=True, kw_only=True)
class BlamedLine(Credit):
    """A line and its credit. `text` has no line end, U+FFFD for bad bytes, and any escape codes."""

    line: int
    text: str


@dataclass(frozen=True)
class Trail:
    """Lines of `path` in `folder` whose author is still to be found."""

    folder: FolderAt
    path: str
    lines: TracedLines


def blame(project: Project, path: str, seq: int | None = None) -> list[BlamedLine]:
    """Credits each line of `path`, from the project's root, as it was at `seq` or is now."""
    if seq is None and project.linked and not project.root.is_dir():
        seq = _before_removal(project)
    trail, unrecorded = _now(project, path) if seq is None else (_at(project, path, seq), [])
    lines = trail.lines
    with ExitStack() as opened:
        walk = Walk(project, opened)
        if change := next((each for each in unrecorded if each.path == path), None):
            walk.unrecorded(trail, change, unrecorded)
        elif seq is None and trail.folder.folder_id != project.folder_id:
            with suppress(BadObject):
                walk.find(trail)
        else:
            walk.trails.append(trail)
        found = walk.finish()
    return [
        BlamedLine(line=number, text=text, **vars(found.get(number, _UNKNOWN)))
        for number, text in enumerate(lines.text.decode(errors="replace").split("\n")[:-1], 1)
    ]


def line_authors(project: Project, path: str, content: bytes) -> list[Credit]:
    """Who first wrote each line of a version of `path`, which korg or only git may have seen."""
    ledger, lines = project.ledger, TracedLines.whole(object_id("blob", content), content, path)
    tip, found = ledger.last(), {}
    if tip and ledger.last(snapshot_of=ledger.folder_id):
        with ExitStack() as opened, suppress(BadObject):
            walk = Walk(project, opened)
            walk.find(Trail(FolderAt(project, ledger.folder_id, tip.seq), path, lines))
            found = walk.finish()
    return [found.get(number, _UNKNOWN) for (number,) in lines.numbers]


def _before_removal(project: Project) -> int | None:
    """The last event at which a removed worktree had files."""
    holders = project.ledger.find(snapshot_of=project.folder_id, newest_first=True)
    return next((each.seq for each in holders if snapshot_of(each).tree != EMPTY_TREE), None)


def _at(project: Project, path: str, seq: int) -> Trail:
    folder = FolderAt.after(project, target_after(project.ledger, seq).named)
    snapshot = folder.snapshot()
    try:
        return _whole_file(folder, snapshot, path, f" at event {seq}")
    except BadObject:
        require_snapshot(project, seq, snapshot)
        raise


def _now(project: Project, path: str) -> tuple[Trail, list[Change]]:
    """The file as it is on disk, with the unrecorded changes. No event is recorded."""
    ledger = project.ledger
    on_disk = project_folder(project, snapshot_settings(project)[0])
    with project.lock.held():
        tip = ledger.last()
        if tip is None:
            raise KorgError("Nothing is recorded here yet.", "Start with `korg exec -- true`.")
        folder, present = FolderAt(project, ledger.folder_id, tip.seq), on_disk.snapshot()
        if project.linked and not ledger.last(snapshot_of=ledger.folder_id):
            # Nothing is recorded in this worktree yet, so its lines are looked for from the first.
            return _whole_file(replace(folder, folder_id=ledger.id), present, path, ""), []
        edits = changes(project.store, folder.snapshot().tree, present.tree)
        return _whole_file(folder, present, path, ""), edits


def _whole_file(folder: FolderAt, snapshot: Snapshot, path: str, when: str) -> Trail:
    store, name = folder.project.store, one_line(path)
    tree = Tree(store, snapshot.tree)
    if entry := tree.file(path):
        content, data = store.content(entry.oid), store.head(entry.oid, TELLING_BYTES)
        if entry.mode == LINK:
            target = one_line(os.fsdecode(data))
            raise Refusal(f"{name} is a symlink{when}.", f"Blame what it points to: {target}")
        hint = "`korg log --path FILE` lists the steps that changed it."
        if is_binary(data):
            raise Refusal(f"{name} is binary, so it has no lines.", hint)
        if content.size > MOST_IN_MEMORY:
            raise Refusal(f"{name} is over {MOST_IN_MEMORY >> 20} MiB, too large to blame.", hint)
        return Trail(folder, path, TracedLines.whole(entry.oid, content.whole(), path))
    if path == "." or tree.listing(path):
        raise KorgError(f"{name} is a folder{when}.", "Name one file in it.")
    if private_tree(store, snapshot).file(path):
        raise Refusal(f"{name} is private{when}, and korg never shows a private file's lines.")
    meta = read_meta(store, snapshot)
    if covers(meta.ignored, path) or covers(meta.skipped, path):
        why = "ignored" if covers(meta.ignored, path) else meta.skipped.get(path, "unreadable")
        raise Refusal(f"{name} is not recorded{when} ({why}), so it has no history.")
    raise KorgError(
        f"There is no file {name}{when}.",
        "`korg log --path FILE` lists its steps, and `--seq N` blames it as it was after one.",
    )


class Walk:
    """Follows lines back in time. One whose author history does not show gets no credit."""

    def __init__(self, project: Project, opened: ExitStack) -> None:
        """`opened` closes the stores of the forks and parents that the walk enters."""
        self._project, self._opened, self._opener = project, opened, cache(self._open)
        self.trails: list[Trail] = []
        # The path of each deleted version that the walk has passed.
        self._deleted: dict[str, str] = {}
        self._found: dict[int, Credit] = {}
        self._gits: dict[Project, ThroughGit] = {}

    def finish(self) -> dict[int, Credit]:
        while True:
            for git in self._gits.values():
                git.finish()
            if not self.trails:
                return self._found
            # Behind a version that was dropped or forgotten, nothing can be told.
            with suppress(BadObject):
                self._follow(self.trails.pop())

    def find(self, trail: Trail) -> None:
        """Starts from a version that the folder need not have, nor ever have had."""
        folder, path, lines = trail.folder, trail.path, trail.lines
        git, present = self._git(folder.project), folder.blob(path)
        if present == lines.oid:
            return self.trails.append(trail)
        if (at := git.unrecorded(folder, _UNRECORDED)) and git.find(at, path, lines):
            return None
        for step in reversed(git.steps):
            if any((each.path, each.after) == (path, lines.oid) for each in step.changes):
                there = replace(folder, folder_id=step.folder_id, seq=step.seq)
                return self.trails.append(replace(trail, folder=there))
        # The version is not in the store, so no rename can be told from it.
        return self.unrecorded(trail, Change(path, "modified", present, lines.oid, None, None), [])

    def unrecorded(self, trail: Trail, change: Change, made: list[Change]) -> None:
        """Starts from a change that was made since the folder's latest snapshot."""
        with suppress(BadObject):
            git = self._git(trail.folder.project)
            at = git.unrecorded(trail.folder, _UNRECORDED)
            lines = git.moved(at, change, trail.lines) if at else trail.lines
            self._arrive(replace(trail, lines=lines), change, made, _UNRECORDED, at)

    def _arrive(
        self, trail: Trail, change: Change, made: list[Change], credit: Credit, at: Arrival | None
    ) -> None:
        """Credits the new lines of a change made just after a folder, and follows the others."""
        folder, lines = trail.folder, trail.lines
        old = renamed_from(folder.project.store, change, made) or change
        if old.before:
            lines = self._pass_on(folder, old.path, old.before, lines, edit=True)
        elif _was_unwatched(folder, change.path):
            credit = BEFORE
        elif moved := moved_from(folder, lines.oid, self._deleted):
            lines = self._pass_on(*moved, change.after, lines)
        self._give_credit(self._typed(at, change, lines), credit)

    def _typed(self, at: Arrival | None, change: Change, new: TracedLines) -> TracedLines:
        """Those of the `new` lines that git did not bring. It follows the others."""
        if not (at and new):
            return new
        project = at.before.project
        before = stored_text(project.store, change.before, new)
        return self._git(project).applied(at, change.path, before, new)

    def _git(self, project: Project) -> ThroughGit:
        def give(lines: TracedLines, credit: Credit) -> None:
            self._give_credit(lines, self._with_ledger(project, credit) if credit.seq else credit)

        if project not in self._gits:
            self._gits[project] = ThroughGit(UserGit(project), self._pass_on, give)
        return self._gits[project]

    def _arrival(self, project: Project, event: Event) -> Arrival | None:
        git = self._git(project)
        in_git = git.git.commits.exist or AnyEvent.of(event, None).index_written
        return git.arrival(event) if in_git and not event.speculative else None

    def _follow(self, trail: Trail) -> None:
        project, path, lines = trail.folder.project, trail.path, trail.lines
        for seq, made in trail.folder.history():
            change = None
            for each in made:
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
                old = renamed_from(project.store, replace(change, after=lines.oid), made)
                self._restored(event, replace(trail, lines=lines), old or change, places)
                return
            if at := self._arrival(project, event):
                lines = self._git(project).moved(at, change, lines)
            if not lines:
                return
            if len(made) > 1 or not (change.before and change.after):
                before = Trail(replace(trail.folder, seq=event.seq - 1), path, lines)
                credit = self._with_ledger(project, credit_of(project.ledger, event))
                self._arrive(before, replace(change, after=lines.oid), made, credit, at)
                return
            lines, written = _split(project, change.before, lines, edit=True)
            if written := self._typed(at, change, written):
                self._give_credit(
                    written, self._with_ledger(project, credit_of(project.ledger, event))
                )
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
            self._give_credit(lines, self._with_ledger(project, credit_to_nobody("fork", event)))

    def _reach_start(self, trail: Trail) -> None:
        project = trail.folder.project
        first = next(project.ledger.find(snapshot_of=trail.folder.folder_id))
        lines, _ = _split(project, FolderAt.after(project, first).blob(trail.path), trail.lines)
        if places := first_sources(project, first, trail.path, self._opener):
            self._pass_to_sources(places, lines)
        elif not first.speculative:
            if first.branch != project.ledger.id:
                lines = self._git(project).at_start(first, trail.path, lines)
            self._give_credit(lines, BEFORE)

    def _pass_to_sources(self, places: list[Source], lines: TracedLines) -> TracedLines:
        for folder, path in places:
            if lines:
                lines = self._pass_on(folder, path, folder.blob(path), lines)
        return lines

    def _pass_on(
        self, folder: FolderAt, path: str, oid: str | None, lines: TracedLines, edit: bool = False
    ) -> TracedLines:
        """Follows from `folder` the lines that the version `oid` has. Returns the others."""
        there, rest = _split(folder.project, oid, lines, edit)
        if there:
            self.trails.append(Trail(folder, path, there))
        return rest

    def _give_credit(self, lines: TracedLines, credit: Credit) -> None:
        """A line that a formatter joined gets several credits, which must name one writer."""
        for number in chain.from_iterable(filter(None, lines.numbers)):
            other = self._found.setdefault(number, credit)
            if (other.agent, other.session) != (credit.agent, credit.session):
                self._found[number] = UNSURE
            elif other is not UNSURE and (credit.seq or 0) > (other.seq or 0):
                self._found[number] = credit

    def _open(self, ledger_id: str) -> Project | None:
        if ledger_id == self._project.ledger.id:
            return self._project
        other = project_with_ledger(ledger_id, self._project.home)
        return other and self._opened.enter_context(other)

    def _with_ledger(self, project: Project, credit: Credit) -> Credit:
        return credit if project is self._project else replace(credit, ledger=project.ledger.id)


def _split(
    project: Project, oid: str | None, lines: TracedLines, edit: bool = False
) -> tuple[TracedLines, TracedLines]:
    if oid == lines.oid:
        return lines, lines.none()
    return lines.split(oid or "", stored_text(project.store, oid, lines), edit=edit)


def _was_unwatched(folder: FolderAt, path: str) -> bool:
    """Whether the path was ignored, skipped or private, so that its lines need not be new."""
    store, snapshot = folder.project.store, folder.snapshot()
    left_out = read_meta(store, snapshot).left_out()
    return covers(left_out, path) or bool(private_tree(store, snapshot).file(path))
