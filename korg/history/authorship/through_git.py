"""Follows the lines that git brought into a folder back to where they were first written."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol

from korg.history.authorship.credits import Credit, credit_of
from korg.history.authorship.folders import FolderAt, Recorded, recorded_steps
from korg.history.authorship.versions import stored_text, text_for
from korg.history.read import MANY_LINES, GitStep, TracedLines, UserGit, is_distinctive, patches_in
from korg.ledger.events import Event
from korg.workspace.git import Commit, reach_of
from korg.workspace.objects import BadObject, object_id
from korg.workspace.trees import Change, Move

UNSURE = Credit(origin="unsure")
_VERSIONS_TRIED = 50


class PassOn(Protocol):
    def __call__(
        self, folder: FolderAt, path: str, oid: str | None, lines: TracedLines, edit: bool = False
    ) -> TracedLines:
        """Follows from `folder` the lines that the version `oid` has. Returns the others."""


@dataclass(frozen=True)
class Arrival:
    """A step in which lines appeared. They were written in the event `seq`, or before it."""

    step: GitStep
    before: FolderAt
    seq: int
    credit: Callable[[], Credit]


class ThroughGit:
    """Each method takes the lines that git explains, and returns those that were typed."""

    def __init__(
        self, git: UserGit, pass_on: PassOn, give: Callable[[TracedLines, Credit], None]
    ) -> None:
        self.git, self._commits, self._project = git, git.commits, git.project
        self._pass_on, self._give = pass_on, give
        self._changes = cache(self._changes_of)
        # The lines that are still to be followed, and the commits that they were copied into.
        self._pending: list[tuple[Arrival, Commit, str, TracedLines, int]] = []

    def moved(self, at: Arrival, change: Change, lines: TracedLines) -> TracedLines:
        """Takes the lines of the commit that HEAD moved to.

        That goes even for those which the folder had before, as each branch may have its own.
        """
        move = at.step.last_move
        if not (move and (commit := self._commits.one(move.commit))):
            return lines
        path = change.path
        if not (change.before or self._commits.version(commit, path)):
            path = self._commits.path_of(commit, lines.oid) or path
        return self.take(at, commit, path, lines)

    def applied(
        self, at: Arrival, path: str, before: bytes, lines: TracedLines, passed: int = 0
    ) -> TracedLines:
        """Of the new `lines`, takes those of stashes and of patches that git had."""
        step = at.step
        for each in step.carried():
            lines = self.take(at, each.source, path, lines, passed)
        for each in step.matches(path, before, lines) if lines else ():
            if each.sure:
                lines = self.take(at, each.source, path, lines, passed)
            else:
                there, lines = self._split(each.source, path, lines)
                self._give(there, UNSURE)
        if not (lines and step.ran_git):
            return lines
        if step.lost_source() or step.lost_tips():
            lines = self._from_records(at, path, lines)
            if step.lost_source() or (step.merged and not step.last_move):
                return self._doubt(lines)
        # It may have come back from the index, whose past nothing keeps.
        known = not step.made and self._first_record(path, lines.oid, at.seq - 1)
        return self._doubt(lines) if known else lines

    def take(
        self, at: Arrival, commit: Commit, path: str, lines: TracedLines, passed: int = 0
    ) -> TracedLines:
        """Takes the lines that `commit` has at `path`, unless they have `passed` through it."""
        if not lines or commit.bit & passed:
            return lines
        there, rest = self._split(commit, path, lines)
        if there:
            # Noted here, as they may be followed to an ancestor whose step offers `commit` again.
            self._pending.append((at, commit, path, there, passed | commit.bit))
        return rest

    def finish(self) -> None:
        while self._pending:
            with suppress(BadObject):
                self._follow(*self._pending.pop())

    def _follow(
        self, at: Arrival, commit: Commit, path: str, lines: TracedLines, passed: int
    ) -> None:
        commits = self._commits
        stashes = {*at.step.before.stash, *at.step.after.stash}

        def parents() -> tuple[Commit, ...]:
            """The other parents of a stash were made with it."""
            return commit.parents[: 1 if commit.id in stashes else None]

        while same := [each for each in parents() if commits.version(each, path) == lines.oid]:
            commit = same[0]
        maker, folders = self._made_in(at, commit)
        if self._as_recorded(at, commit, path, lines, maker, folders):
            return
        before = self._text(commits.version(commit.parent, path), lines)
        for parent in parents():
            name = commits.name_in(parent, commit, path) if lines else path
            there, lines = self._split(parent, name, lines, edit=len(commit.parents) == 1)
            if there:
                self._pending.append((at, parent, name, there, passed))
        for folder in folders:
            lines = self._pass_on(folder, path, folder.blob(path), lines, edit=folder is folders[0])
        passed |= commit.bit
        lines = self._from_twins(at, commit, path, lines, passed)
        if lines and maker:
            if lines := self.applied(maker, path, before, lines, passed):
                self._give(lines, maker.credit())
        elif lines:
            lines = self._from_originals(at, commit, path, before, lines, passed)
            self._give(lines, Credit(origin="commit", commit=commit.id))

    def _as_recorded(
        self,
        at: Arrival,
        commit: Commit,
        path: str,
        lines: TracedLines,
        maker: Arrival | None,
        folders: list[FolderAt],
    ) -> bool:
        """Follows the lines from a folder that had this very version, if one did."""
        # Git may store a file with other line ends than the folder has.
        ids = lines.oid, object_id("blob", lines.text.replace(b"\n", b"\r\n"))
        places = folders.copy()
        if maker and maker.seq < at.seq:
            places.append(replace(maker.before, seq=maker.seq))
        # A commit from elsewhere may equal something that was written here and thrown away.
        if not places and commit.bit & at.step.local:
            places = [place for oid in ids if (place := self._first_record(path, oid, at.seq))]
        for place in places:
            if (oid := place.blob(path)) in ids:
                self._pass_on(place, path, oid, lines)
                return True
        return False

    def _made_in(self, at: Arrival, commit: Commit) -> tuple[Arrival | None, list[FolderAt]]:
        """The step that made the commit, if korg saw one, and the folders it may be made from."""
        stashes = self._commits.find([*at.step.before.stash, *at.step.after.stash])
        commit = next((each for each in stashes if commit in each.parents[1:]), commit)
        maker, seq = at, at.seq - 1
        if commit.id not in at.step.made:
            first = self._first_seen.get(commit.id)
            if not (first or self._commits.logged.get(commit.id) or commit in stashes):
                return None, []
            if first and first.seq < at.seq:
                maker = self.arrival(self._project.ledger.event(first.seq))
                seq = maker.before.seq
        step = maker.step
        # All worktrees share the stashes, so one is this folder's only if it is of its HEAD.
        heads = {step.before.commit, *(move.commit for move in step.moves)}
        foreign = commit.id in step.after.stash and commit.parent and commit.parent.id not in heads
        if commit.id in step.made and not foreign:
            return maker, [maker.before]
        ledger, own = self._project.ledger, maker.before.folder_id
        ids = sorted({own, *(each.folder_id for each in self.steps)}, key=lambda id: id != own)
        present = (each for each in ids if ledger.last(snapshot_of=each, through=seq))
        return None, [FolderAt(self._project, each, seq) for each in present]

    def arrival(self, event: Event) -> Arrival:
        ledger, before = self._project.ledger, FolderAt.before(self._project, event)
        return Arrival(self.git.during(event), before, event.seq, lambda: credit_of(ledger, event))

    def unrecorded(self, folder: FolderAt, credit: Credit) -> Arrival | None:
        """The time since the latest snapshot of `folder`."""
        last = self._project.ledger.last(snapshot_of=folder.folder_id)
        if not (last and self._commits.exist):
            return None
        return Arrival(self.git.since(last), folder, folder.seq + 1, lambda: credit)

    def find(self, at: Arrival, path: str, lines: TracedLines) -> bool:
        """Takes the lines if a commit has their version. Those on the way to HEAD go first."""
        commits, ids = self._commits, (lines.oid, object_id("blob", lines.text))
        reach = reach_of(commits.find([at.step.after.commit]))
        having = [each for each in commits.changing(path) if commits.version(each, path) in ids]
        if having:
            self.take(at, max(having, key=lambda each: bool(each.bit & reach)), path, lines)
        return bool(having)

    def at_start(self, first: Event, path: str, lines: TracedLines) -> TracedLines:
        """Takes the lines that a linked worktree had from its commit when korg first saw it."""
        at = replace(self.arrival(first), before=FolderAt.after(self._project, first))
        commit = self._commits.one(at.step.after.commit)
        return self.take(at, commit, path, lines) if commit else self._from_records(at, path, lines)

    def _from_twins(
        self, at: Arrival, commit: Commit, path: str, lines: TracedLines, passed: int
    ) -> TracedLines:
        """Takes the lines of the commit that this one is a rebased or picked copy of."""
        for other in self._commits.changing(path):
            if other.identity == commit.identity and self._may_be_original(at, other, commit):
                lines = self.take(at, other, path, lines, passed)
        return lines

    def _from_originals(
        self, at: Arrival, commit: Commit, path: str, before: bytes, lines: TracedLines, passed: int
    ) -> TracedLines:
        """Takes the lines of the commits that this one squashes or reverts."""

        def allowed(other: Commit) -> bool:
            return self._may_be_original(at, other, commit) and not other.bit & passed

        found = patches_in(self.git, path, commit.parent, before, lines, allowed) if lines else ()
        for match in found:
            enough = 0.5 if match.lines >= MANY_LINES else 1
            if match.share >= enough and (match.exact or not match.source.bit & commit.reach):
                lines = self.take(at, match.source, path, lines, passed)
        return self._from_records(at, path, lines) if lines and at.step.lost_tips() else lines

    def _may_be_original(self, at: Arrival, other: Commit, copy: Commit) -> bool:
        earlier = other.time <= copy.time and not other.reach & copy.bit
        return earlier and (at.step.had(other) or other.id in at.step.made)

    def _from_records(self, at: Arrival, path: str, lines: TracedLines) -> TracedLines:
        """For commits that git has deleted, takes the lines of versions that they may have held.

        Those are the versions that git took out of this folder, and those of other folders.
        """
        project, tried = self._project, set()
        for step, change in reversed(self._changes(path)):
            elsewhere = step.folder_id != at.before.folder_id
            oid = change.after if elsewhere else step.index_written and change.before
            if step.seq >= at.seq or not oid or oid in tried:
                continue
            tried.add(oid)
            there, rest = lines.split(oid, stored_text(project.store, oid, lines))
            telling = sum(map(is_distinctive, there.keys()))
            if telling and at.step.committed and telling < MANY_LINES:
                self._give(there, UNSURE)
                lines = rest
            elif telling or oid == lines.oid:
                lines = self._pass_on(self._side(step, after=elsewhere), path, oid, lines)
            if not lines or len(tried) == _VERSIONS_TRIED:
                break
        return lines

    def _first_record(self, path: str, oid: str, through: int) -> FolderAt | None:
        """Where `path` first had this version, before the end of the event `through`."""
        for step, change in self._changes(path):
            if step.seq <= through and change.before == oid:
                return self._side(step, after=False)
            if step.seq < through and change.after == oid:
                return self._side(step, after=True)
        return None

    def _side(self, step: Recorded, *, after: bool) -> FolderAt:
        event = self._project.ledger.event(step.seq)
        return (FolderAt.after if after else FolderAt.before)(self._project, event)

    def _changes_of(self, path: str) -> list[tuple[Recorded, Change]]:
        return [(step, each) for step in self.steps for each in step.changes if each.path == path]

    @cached_property
    def steps(self) -> list[Recorded]:
        return recorded_steps(self._project)

    @cached_property
    def _first_seen(self) -> dict[str, Recorded]:
        """For each commit or stash that was made here, the first event that shows it."""
        found: dict[str, Recorded] = {}
        for step in _with_new_meta(self.steps):
            with suppress(BadObject):
                refs = self.git.refs(step.after)
                made = (move.commit for move in map(Move.parse, refs.moves) if move.is_made)
                unlogged = [refs.commit] if refs.commit and not refs.moves else []
                for commit in (*made, *refs.stash, *unlogged):
                    found.setdefault(commit, step)
        return found

    def _doubt(self, lines: TracedLines) -> TracedLines:
        self._give(lines, UNSURE)
        return lines.none()

    def _split(
        self, commit: Commit, path: str, lines: TracedLines, edit: bool = False
    ) -> tuple[TracedLines, TracedLines]:
        oid = self._commits.version(commit, path)
        return lines.split(oid or "", self._text(oid, lines), edit=edit)

    def _text(self, oid: str | None, lines: TracedLines) -> bytes:
        return text_for(lines, oid, self.git.content(oid)) if oid else b""


def _with_new_meta(steps: list[Recorded]) -> Iterator[Recorded]:
    seen = set()
    for step in steps:
        if step.after.meta not in seen:
            seen.add(step.after.meta)
            yield step
