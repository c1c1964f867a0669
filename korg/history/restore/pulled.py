"""Leaves out of an undo of several steps what they only pulled, merged or checked out."""

from functools import cached_property

from korg.history.events import AnyEvent
from korg.history.read import Carried, GitStep, UserGit, patched, with_arrivals
from korg.history.restore.operation import Present, Undoable
from korg.workspace.git import Commit, reach_of
from korg.workspace.objects import FILE, BadObject, TreeEntry
from korg.workspace.paths import parents
from korg.workspace.trees import (
    DEFAULT_PERMISSIONS,
    Change,
    File,
    Move,
    Refs,
    Revision,
    Snapshot,
    View,
    changes,
    merge_file,
)


class Pulled:
    """Works out what git brought into the folder during `steps`, which are oldest first."""

    def __init__(self, present: Present, steps: list[Undoable]) -> None:
        self._present, self._git = present, UserGit(present.project)
        self._store, self._commits = present.project.store, self._git.commits
        self._steps = [step for step in steps if step.before != step.after]
        # The paths in which something stays, and the seqs of the steps of which all stays.
        self.paths: set[str] = set()
        self.whole_steps: set[int] = set()

    @cached_property
    def _during(self) -> dict[Undoable, GitStep]:
        return {step: self._git_step(step) for step in self._steps}

    def _git_step(self, step: Undoable) -> GitStep:
        ledger, git = self._present.project.ledger, self._git
        since = ledger.event(step.first).recorded_ms // 1000
        written = bool(AnyEvent.of(ledger.event(step.last), None).index_written)
        return GitStep(git, git.refs(step.before), git.refs(step.after), since, written)

    @cached_property
    def _round_trips(self) -> set[Undoable]:
        """The steps between which git left a state and returned to it, as in an aborted merge."""

        def state(refs: Refs) -> tuple[object, ...]:
            return refs.commit, *(move for move in map(Move.parse, refs.moves) if move.is_pending)

        found, left_at = set[Undoable](), dict[object, int]()
        for number, during in enumerate(self._during.values()):
            before, after = state(during.before), state(during.after)
            if before != after:
                left_at[before] = number
                found.update(self._steps[left_at.get(after, number + 1) : number + 1])
        return found

    def start_of(self, step: Undoable) -> Snapshot:
        """The folder as the step found it, with what git then brought in.

        Whatever git discarded is still there, so an undo to this snapshot brings it back.
        """
        if step.intended or step in self._round_trips or not self._during[step].ran_git:
            return step.before
        old, new = self._present.views(step.before, step.after)
        revision = Revision(self._store, old)
        for path, file in self._arrivals(step, old, new).items():
            if file:
                revision.put(path, file, new, private=False)
                continue
            revision.remove(path)
            for up in parents(path):
                if new.folder(up) is None:
                    revision.set_folder(up, None)
        if not revision.files or revision.clashes():
            return step.before
        start = revision.snapshot()
        self.paths.update(revision.files)
        if (start.tree, old.private.oid) == (step.after.tree, new.private.oid):
            self.whole_steps.add(step.last)
        return start

    def _arrivals(self, step: Undoable, old: View, new: View) -> dict[str, File | None]:
        during, commits = self._during[step], self._commits
        target = commits.one(during.last_move.commit if during.last_move else None)
        moved = commits.changes(during.head, target) if target else {}
        for each in self._merges(step):
            moved |= commits.changes(each.base, each.source)
        unseen, base = self._own_unseen(step), self._base_of_dropped(during, target)
        own = [*commits.find(during.made), *unseen]
        mixed = {path for commit in own for path in commits.changes(commit.parent, commit)}
        dropped = commits.changes(base, during.head) if base and during.head else {}
        made = {each.path: each for each in changes(self._store, old.tree.oid, new.tree.oid)}
        arrivals: dict[str, File | None] = {}
        for path, change in made.items():
            # Git overwrites an ignored file without a word.
            if old.private.file(path) or (not change.before and old.hides_private(path)):
                continue
            try:
                file = new.file(path)
                if change != moved.get(path) or path in mixed:
                    file = self._version(during, change, moved.get(path), unseen, old, new)
                if path in dropped:
                    committed = None if path in mixed else commits.version(target, path)
                    file = self._with_dropped(dropped[path], file, old.file(path), committed)
            except BadObject:
                continue
            if file != old.file(path):
                arrivals[path] = file
        if during.last_move and during.last_move.kind != "reset" and not commits.is_sparse():
            # The step deleted these as soon as they came.
            for path in moved.keys() - made.keys() - mixed:
                mode, oid = moved[path].after_mode or "", moved[path].after
                is_new = not (moved[path].before or new.displaces(path) or new.file(path))
                if is_new and mode in DEFAULT_PERMISSIONS and not new.hides(path):
                    arrivals[path] = File(mode, self._copied(oid), DEFAULT_PERMISSIONS[mode])
        return arrivals

    def _version(
        self,
        during: GitStep,
        change: Change,
        moved: Change | None,
        unseen: list[Commit],
        old: View,
        new: View,
    ) -> File | None:
        """The file before the step's own typing, where git's change is not all that happened."""
        path, found, left = change.path, old.file(change.path), new.file(change.path)
        if self._store.is_large(change.before, change.after):
            return self._whole_version(during, change, moved, unseen, found, left)
        before, after = self._text(found), self._text(left)
        text = with_arrivals(during, path, before, after, change.after or "")
        for commit in unseen:
            text = patched(text, *(self._committed(each, path) for each in (commit, commit.parent)))
        if text == before or bool(found) != bool(self._commits.version(during.head, path)):
            return found
        if moved and not moved.after:
            # Uncommitted lines make no sense without the rest of their file.
            return found if text else None
        if not (text or left):
            return None
        like = left if left and (not found or (moved and moved.after_mode != found.mode)) else found
        return like and like._replace(oid=self._store.write_blob(text))

    def _whole_version(
        self,
        during: GitStep,
        change: Change,
        moved: Change | None,
        unseen: list[Commit],
        found: File | None,
        left: File | None,
    ) -> File | None:
        """As `_version`, for a file that is too large to patch by lines.

        Git's version stays only if it replaced just what the step found, with no work of its own.
        """
        commits, path, move = self._commits, change.path, during.last_move
        earlier = during.moves[: during.moves.index(move)] if move else []
        own = [*unseen, *commits.find(each.commit for each in earlier if each.is_made)]
        if any(commit in commits.changing(path) for commit in own):
            return found
        for each in during.carried():
            patch = commits.version(each.base, path), commits.version(each.source, path)
            if patch == (change.before, change.after):
                return left
        # A reset need not have touched the file.
        if not moved or moved.before != change.before or (move and move.kind == "reset"):
            return found
        if not moved.after:
            return None
        like = next(
            (file for file in (found, left) if file and file.mode == moved.after_mode), None
        )
        return like._replace(oid=self._copied(moved.after)) if like else found

    def _copied(self, oid: str | None) -> str:
        """The id in korg's store of a blob of git's."""
        with self._store.batch() as batch:
            return batch.add_file(self._git.content(oid))

    def _merges(self, step: Undoable) -> list[Carried]:
        """The merges that stopped in the step before their commit, of work that is not its own."""
        during = self._during[step]
        pending = {move.commit for move in during.moves if move.kind == "MERGE_HEAD"}
        if not pending or step in self._round_trips:
            return []
        made = self._commits.find(oid for each in self._during.values() for oid in each.made)
        own = sum({commit.bit for commit in made}) & ~self._reach(during.before.commit)
        return [c for c in during.carried() if c.source.id in pending and not c.source.reach & own]

    def finish_merges(self, revision: Revision) -> None:
        """Puts in the merged lines that had conflicted with lines which are now taken back."""
        for each in (each for step in self._steps for each in self._merges(step)):
            for path, change in self._commits.changes(each.base, each.source).items():
                if not (file := revision.files.get(path)) or self._store.is_large(file.oid):
                    continue
                if not self._git.is_large(change.before, change.after):
                    text = patched(
                        self._text(file), *map(self._git.read, (change.before, change.after))
                    )
                    if (oid := self._store.write_blob(text)) != file.oid:
                        revision.files[path] = file._replace(oid=oid)
                        self.paths.add(path)

    def _own_unseen(self, step: Undoable) -> list[Commit]:
        """The commits that `step` brought in, which an earlier step made and then left."""
        during = self._during[step]
        gained = self._reach(during.after.commit) & ~self._reach(during.before.commit)
        return [
            commit
            for earlier in reversed(self._steps[: self._steps.index(step)])
            for commit in reversed(self._commits.find(self._during[earlier].made))
            if commit.bit & gained & ~self._reach(self._during[earlier].after.commit)
        ]

    def _reach(self, commit_id: str | None) -> int:
        return reach_of(self._commits.find([commit_id]))

    def _base_of_dropped(self, during: GitStep, target: Commit | None) -> Commit | None:
        """Where the commits begin that the step took off its branch, unless they were pulled."""
        if not (target and during.head and during.before.head == during.after.head):
            return None
        ours = self._during[self._steps[0]].local | self._commits.made_here
        if during.head.reach & ~target.reach & ours:
            return self._commits.merge_base(during.head, target)
        return None

    def _with_dropped(
        self, dropped: Change, file: File | None, found: File | None, committed: str | None
    ) -> File | None:
        """`file` with the work of commits that a reset dropped. After a rebase it has that.

        Uncommitted lines beside that work conflict with it, so then the `committed` blob is tried.
        """
        if not (file and found and dropped.before):
            return found
        base = self._copied(dropped.before)
        for oid in (file.oid, committed and self._copied(committed)):
            sides = TreeEntry(dropped.before_mode or FILE, base), TreeEntry(file.mode, oid or base)
            entry, clean = merge_file(self._store, *sides, TreeEntry(*found[:2]))
            if entry and clean:
                return found._replace(oid=entry.oid)
        return found

    def settle(self, revision: Revision, step: Undoable, path: str) -> bool:
        """Takes back those lines of the step that still stand, where only git changed the rest.

        It declines if anyone else edited the file, if an uncommitted line would be missing, or if
        the file is too large to patch.
        """
        if path not in self.paths:
            return False
        sides = [side for each in self._steps for side in (each.before, each.after)]
        views = self._present.views(*sides, self._present.snapshot)
        first, *later = (view.file(path) for view in views)
        if later[::2] != later[1::2]:
            return False
        old, new = self._present.views(self.start_of(step), step.after)
        now = revision.file(path)
        files = now, new.file(path), old.file(path)
        in_git = self._commits.version(self._during[self._steps[0]].head, path)
        stored = (file.oid for file in (first, *files) if file)
        if self._store.is_large(*stored) or self._git.is_large(in_git):
            return False
        text, committed = patched(*map(self._text, files)), self._git.read(in_git)
        if set(self._text(first).splitlines()) - {*committed.splitlines(), *text.splitlines()}:
            return False
        if now:
            revision.put(path, now._replace(oid=self._store.write_blob(text)), old, private=False)
        return True

    def _text(self, file: File | None) -> bytes:
        return self._store.read_blob(file.oid) if file else b""

    def _committed(self, commit: Commit | None, path: str) -> bytes:
        return self._git.read(self._commits.version(commit, path))
