"""Tells what git brought into a folder during a step from what was typed there.

The snapshots on both sides say where git moved. Some commands bring lines and move nothing, such
as `merge --squash`, `stash apply` and `checkout COMMIT -- FILE`. Those show as a change which
contains a patch that git already had.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from korg.history.events import AnyEvent
from korg.history.project import Project
from korg.history.read.lines import TracedLines, is_distinctive, line_keys, patched
from korg.history.read.states import snapshot_of
from korg.ledger.events import Event
from korg.workspace.content import MOST_IN_MEMORY
from korg.workspace.git import Commit, commits_around, reach_of
from korg.workspace.objects import BadObject
from korg.workspace.trees import Change, Move, Refs, Snapshot, read_meta

# So many distinctive lines in the same place are no coincidence.
MANY_LINES = 3


@dataclass(frozen=True)
class Carried:
    """The patch from `base` to `source`. Unless `sure`, its lines may have been typed again."""

    base: Commit | None
    source: Commit
    sure: bool = True


class UserGit:
    """The git of a project, with what has been read of it."""

    def __init__(self, project: Project) -> None:
        roots = () if project.pulled else (project.root, project.first_root)
        self.project, self.commits = project, commits_around(*filter(Path.is_dir, roots))
        self.content = cache(self.commits.content)
        self.keys: Callable[[str | None], frozenset[bytes]] = cache(
            lambda oid: frozenset(() if self.is_large(oid) else line_keys(self.read(oid)))
        )
        self._refs: dict[str, Refs] = {}

    def is_large(self, *oids: str | None) -> bool:
        """Whether any of these blobs is too large to compare by lines."""
        return any(self.content(oid).size > MOST_IN_MEMORY for oid in oids)

    def read(self, oid: str | None) -> bytes:
        """A blob to compare by lines. Raises `BadObject` if it is too large for that."""
        if oid and self.is_large(oid):
            raise BadObject(oid, "is too large to compare by lines")
        return self.content(oid).whole()

    def refs(self, snapshot: Snapshot) -> Refs:
        if snapshot.meta not in self._refs:
            self._refs[snapshot.meta] = read_meta(self.project.store, snapshot).refs
        return self._refs[snapshot.meta]

    def during(self, event: Event) -> "GitStep":
        """What git did in the step, or the time between steps, that `event` closes."""
        ledger = self.project.ledger
        start = ledger.event(event.started) if event.started else None
        if not (start and start.has_snapshot):
            start = ledger.last(snapshot_of=ledger.folder_of(event), through=event.seq - 1)
        start, body = start or event, AnyEvent.of(event, None)
        before, after = self.refs(snapshot_of(start)), self.refs(snapshot_of(event))
        return GitStep(self, before, after, start.recorded_ms // 1000, bool(body.index_written))

    def since(self, event: Event) -> "GitStep":
        """What git has done since `event`, which holds the folder's latest snapshot."""
        repository, then = self.commits.repository, event.recorded_ms
        before = self.refs(snapshot_of(event))
        return GitStep(self, before, repository.refs(), then // 1000, repository.wrote_index(then))


@dataclass(frozen=True)
class GitStep:
    """What git did between two snapshots of a folder. `since` is in epoch seconds."""

    git: UserGit
    before: Refs
    after: Refs
    since: int
    index_written: bool

    @cached_property
    def moves(self) -> list[Move]:
        """The moves that were noted, or else the one that the refs show."""
        moves = _new_moves(self.before.moves, self.after.moves)
        if self.before.commit == self.after.commit or any(move.of_head for move in moves):
            return moves
        # There is no reflog, or an older korg took the snapshots.
        commits, made = self.git.commits, list[Move]()
        had = reach_of(commits.find([*self.before.tips(), *(move.commit for move in moves)]))
        commit, at = commits.one(self.after.commit), self.after.commit
        while commit and len(commit.parents) < 2 and not commit.bit & had:
            if not commits.logged.get(commit.id, commit.time >= self.since):
                break
            made.insert(0, Move("commit", commit.id))
            commit = commit.parent
            at = commit.id if commit else None
        return [*moves, *([Move("move", at)] if at else []), *made]

    @cached_property
    def last_move(self) -> Move | None:
        """The move of HEAD after which the step's own commits and its typing began."""
        moves = [move for move in self.moves if move.of_head and move.kind != "commit"]
        return moves[-1] if moves and moves[-1].commit != self.before.commit else None

    @cached_property
    def made(self) -> list[str]:
        """The commits and stashes that may hold what the step typed."""
        stashed = [each for each in self.after.stash if each not in self.before.stash]
        return [move.commit for move in self.moves if move.is_made] + stashed

    @cached_property
    def _popped(self) -> list[str]:
        return [each for each in self.before.stash if each not in self.after.stash]

    @property
    def merged(self) -> bool:
        """Whether git did more than fetch, stage or commit."""
        kinds = {move.kind for move in self.moves} - {"commit", "move", "FETCH_HEAD"}
        return bool(self._popped or self.last_move or kinds)

    @property
    def ran_git(self) -> bool:
        return self.index_written or self.merged or bool(self.made)

    @property
    def committed(self) -> bool:
        """Whether a commit explains why the index was written."""
        return bool(self.made) and not self.merged

    @cached_property
    def head(self) -> Commit | None:
        return self.git.commits.one(self.before.commit)

    @cached_property
    def local(self) -> int:
        """The commits that the folder's refs led to when the step began."""
        return reach_of(self.git.commits.find(self.before.tips()))

    def lost_source(self) -> bool:
        """Whether git has since deleted a commit that the step is known to have taken from."""
        pending = [move.commit for move in self.moves if move.is_pending]
        target = self.last_move.commit if self.last_move else None
        return self._lacks([*self._popped, *pending, target])

    def lost_tips(self) -> bool:
        """Whether git has since deleted a commit that the step could have taken from."""
        fetched = [move.commit for move in self.moves if move.kind == "FETCH_HEAD"]
        return self._lacks([*self.before.tips(), *fetched])

    def _lacks(self, ids: list[str | None]) -> bool:
        return len(self.git.commits.find(ids)) < sum(map(bool, ids))

    def carried(self) -> Iterator[Carried]:
        """The stashes that went, and the merges and picks that stopped before their commit."""
        commits = self.git.commits
        for stash in commits.find(self._popped):
            yield Carried(stash.parent, stash)
            yield from (Carried(None, untracked) for untracked in stash.parents[2:])
        for move in self.moves:
            if not (move.is_pending and (commit := commits.one(move.commit))):
                continue
            if move.kind == "MERGE_HEAD":
                yield Carried(commits.merge_base(self.head, commit), commit)
            elif move.kind != "REVERT_HEAD":
                yield Carried(commit.parent, commit)
            elif commit.parent:
                yield Carried(commit, commit.parent)

    @cached_property
    def _seen(self) -> tuple[int, int]:
        """The commits that the snapshots show, less the step's own, and those made later."""
        commits = self.git.commits
        noted = [move.commit for move in map(Move.parse, self.after.moves) if move.is_commit]
        own = sum({commit.bit for commit in commits.find(self.made)})
        tips = commits.find([*self.after.tips(), *noted])
        seen = self.local | reach_of(tip for tip in tips if not tip.reach & own)
        # Another worktree's commits count, as do their copies on top of the step's own commits.
        known, shown = commits.all().values(), reach_of(tips) & ~seen
        others = {commit.identity for commit in known if commit.bit & commits.made_here}
        others &= {commit.identity for commit in known if commit.bit & shown}
        others -= {commit.identity for commit in commits.find(self.made)}
        seen |= sum(commit.bit for commit in known if commit.identity in others)
        return seen, (own | commits.made_here) & ~seen

    def had(self, commit: Commit) -> bool:
        """Whether git had the commit before the step typed anything."""
        seen, later = self._seen
        return bool(commit.bit & seen) or (commit.time < self.since and not commit.reach & later)

    def matches(self, path: str, before: bytes, written: TracedLines) -> list[Carried]:
        """The patches that git already had and that the `written` lines contain, best first."""
        commits, keys = self.git.commits, written.keys()
        same = [c for c in commits.changing(path) if commits.version(c, path) == written.oid]
        many = sum(map(is_distinctive, set(keys))) >= MANY_LINES
        if same := [commit for commit in same if self.had(commit)]:
            stashed = same[0].id in self.before.stash
            sure = self.ran_git and (many or stashed or not self.committed)
            return [Carried(self.head, same[0], sure)]
        if not (self.ran_git or many):
            return []
        found = []
        for match in patches_in(self.git, path, self.head, before, written, self.had):
            source, whole = match.source, match.share == 1
            stashes = commits.find(self.before.stash)
            stashed = any(source is each or source in each.parents[1:] for each in stashes)
            if not self.ran_git:
                sure, likely = False, whole and match.lines >= MANY_LINES
            elif not match.lines:
                sure, likely = self.merged, True
            elif stashed or (self.merged and not source.bit & reach_of(filter(None, [self.head]))):
                sure, likely = match.share >= 0.5, True
            else:
                sure = whole and (match.lines >= MANY_LINES or not self.committed)
                likely = whole or (match.share >= 0.5 and not self.committed)
            if likely:
                found.append(Carried(match.base, source, sure))
        return sorted(found, key=lambda each: not each.sure)


def _new_moves(before: tuple[str, ...], after: tuple[str, ...]) -> list[Move]:
    """Snapshots hold the end of the reflog, in which one move may be twice in the same second."""
    if before == after:
        return []
    old, new = ([each for each in side if each[:1].islower()] for side in (before, after))
    shared = next((n for n in range(len(old), 0, -1) if old[-n:] == new[:n]), 0)
    # Without an overlap, git has pruned the reflog.
    logged = new[shared:] if shared else [each for each in new if each not in old]
    marks = [each for each in after if each[:1].isupper() and each not in before]
    return [Move.parse(each) for each in (*logged, *marks)]


@dataclass(frozen=True)
class Match:
    """A patch, the share of its new lines that a change has, and how many are distinctive."""

    base: Commit | None
    source: Commit
    share: float
    lines: int
    # Whether the change added nothing else.
    exact: bool


def patches_in(
    git: UserGit,
    path: str,
    head: Commit | None,
    before: bytes,
    written: TracedLines,
    allowed: Callable[[Commit], bool],
) -> list[Match]:
    """The patches of `allowed` commits that give some `written` lines, those with most first.

    A commit offers its own patch, that of its whole branch, its version of the file, and its
    patch reversed.
    """
    commits, added = git.commits, Counter(written.keys())
    telling = set(filter(is_distinctive, added))
    old, new = cache(lambda: set(line_keys(before))), cache(lambda: set(line_keys(written.text)))
    found = []
    for commit in filter(allowed, commits.changing(path)):
        for source in filter(None, (commit, commit.parent)):
            oid = commits.version(source, path)
            if not oid or git.keys(oid).isdisjoint(telling or added):
                continue
            bases: list[Commit | None] = [commit.parent if source is commit else commit]
            if not telling:
                ours, theirs = (git.read(commits.version(c, path)) for c in (bases[0], source))
                if Counter(line_keys(theirs)) - Counter(line_keys(ours)) == added:
                    found.append(Match(bases[0], source, 1, 0, True))
                continue
            there, rest = written.split(oid, git.read(oid))
            if not (lines := telling.intersection(there.keys())):
                continue
            if source is commit:
                bases.insert(0, commits.merge_base(head, commit))
            offers = [(base, git.keys(commits.version(base, path))) for base in bases]
            for base, without in [*offers, (head, frozenset())]:
                gained = git.keys(oid) - without
                # Whatever the file had already cannot show that the patch was applied.
                gained = (gained - old()) | (gained & lines)
                if gained & lines:
                    share = len(gained & new()) / len(gained)
                    found.append(Match(base, source, share, len(lines), not rest))
    return sorted(found, key=lambda match: (-match.lines, -match.share))


def own_version(step: GitStep, change: Change) -> bytes | None:
    """The file as it was before a step that ran git, with what git brought in during the step.

    None if git brought nothing, and empty if git deleted the file. Uncommitted lines that git
    discarded are still there.
    """
    try:
        before, after = map(step.git.project.store.read_small, (change.before, change.after))
        text = with_arrivals(step, change.path, before, after, change.after or "")
    except BadObject:
        return None
    return None if text == before else text


def with_arrivals(step: GitStep, path: str, before: bytes, after: bytes, oid: str) -> bytes:
    commits, text, applied = step.git.commits, before, 0

    def version(commit: Commit | None) -> bytes:
        return step.git.read(commits.version(commit, path))

    def distance(data: bytes) -> int:
        ours, theirs = Counter(data.splitlines()), Counter(after.splitlines())
        return (ours - theirs).total() + (theirs - ours).total()

    if (move := step.last_move) and (target := commits.one(move.commit)):
        arrived, earlier = version(target), step.moves[: step.moves.index(move)]
        for own in commits.find(each.commit for each in earlier[::-1] if each.kind == "commit"):
            arrived = patched(arrived, version(own), version(own.parent))
        text = patched(before, version(step.head), arrived)
        applied = target.reach & ~step.local
        # Only a hard reset touches the files.
        if move.kind == "reset" and distance(text) > distance(before):
            text = before
    for each in step.carried():
        # A stash that was dropped and not applied takes the file further from where it ended.
        text = min(patched(text, version(each.base), version(each.source)), text, key=distance)
    if b"\0" not in after and (written := TracedLines.whole(oid, after, path).split("", text)[1]):
        for each in step.matches(path, text, written):
            if each.sure and not each.source.bit & applied:
                brought = patched(text, version(each.base), version(each.source))
                text = min(text, brought, key=distance)
    return text
