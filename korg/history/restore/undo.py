"""Undo: takes some steps out of the folder by three-way merge, and leaves the rest."""

import shlex
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from korg.errors import KorgError, Refusal
from korg.history.events import Actor, AnyEvent, Closing, Gap, StepStarted, StepUndone
from korg.history.project import Project, is_unowned
from korg.history.read import (
    STARTS,
    Timeline,
    changes_of,
    entry_of,
    parts_elsewhere,
    require_undropped,
    snapshot_of,
    undone_steps,
    why_no_snapshot,
)
from korg.history.record import Recorder, never_ran, open_steps_of, paths_named
from korg.history.restore.conflicts import Conflicted, explained
from korg.history.restore.elsewhere import changed_files, command_in, require_here
from korg.history.restore.missed import missed_writes
from korg.history.restore.named import named_changes, undo_named
from korg.history.restore.operation import Present, Title, TitledOperation, Undoable, title_of
from korg.history.restore.previews import SHARED, Preview, Remark, merged_flags
from korg.history.restore.pulled import Pulled
from korg.history.restore.undoable import step_at, steps_of_session, undoable_of, undoables
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.text import count, one_line, some
from korg.workspace.git import lost_commits
from korg.workspace.restore import Clash, RestorePlan, Reversal
from korg.workspace.trees import read_meta, same_files

_IN_THE_WAY = "a file and a folder need the same name"
_FROM_GIT = "pulled, merged or checked out"
_CUT_SHORT = "Step {} was cut short, so edits by hand may be among its changes."
_GIT_STAYS = "Git stays where the step took it, so `git status` may list these files as changed."


class NothingToUndo(Refusal):
    """The folder holds none of the changes that were to be taken back."""


class UndoOfPrompt(NamedTuple):
    """The prompt whose steps an undo takes back."""

    seq: int
    text: str
    # The seqs at which its steps began, with those that are not taken back.
    starts: list[int]
    # The other worktrees in which it has changes left.
    elsewhere: list[Project]
    # The later prompts that a bare undo passed over, as the folder holds none of their changes.
    passed_over: list[int] | None = None


class Undo(TitledOperation):
    """Takes back all of the steps `seqs`, or raises `Conflicted` or another Refusal."""

    session_kind = "undo"

    def __init__(
        self,
        *seqs: int,
        session: str | None = None,
        prompt: UndoOfPrompt | None = None,
        redo: bool = False,
    ) -> None:
        self._seqs, self._session, self.prompt, self._redo = seqs, session, prompt, redo

    def title(self, project: Project) -> Title:
        if prompt := self.prompt:
            return Title(f"Undo prompt {prompt.seq}: {one_line(prompt.text, 200)}", prompt.seq)
        steps = self._steps(project.ledger)
        if self._session:
            words = f"Undo session {one_line(self._session, 80)}: {count(len(steps), 'step')}"
            return Title(words, steps[0].seq)
        return title_of(project, "Take back" if self._redo else "Undo", steps[0])

    def plan(self, present: Present) -> Preview:
        steps, unknown = self._known_steps(present.project.ledger)
        if self.prompt and not (steps := [each for each in steps if not _is_idle(present, each)]):
            raise NothingToUndo(f"Prompt {self.prompt.seq} has changed no file so far.")
        for step in steps:
            if not step.speculative:
                require_here(present.project, step, f"undo {step.seq}")
        seqs = [step.seq for step in steps]
        done = undoables(present, steps, bool(self.prompt))
        # Whoever names one step wants that step gone, even if it is a pull.
        pulled = Pulled(present, done) if self._session or self.prompt or seqs[1:] else None
        plan, merged = plan_reversal(present, done, set(seqs), "undo", pulled)
        from_git = sorted(pulled.paths) if pulled else []
        plan = _with_marked_losses(present, undo_named(present, plan, steps, "undo"), steps)
        left = plan.lost or plan.forgotten or plan.named.unrestored or plan.vanished or unknown
        left = left or plan.collisions
        unrestored = {f"what step {seq} changed": "it has no snapshot" for seq in unknown}
        unrestored |= self._left_elsewhere(present.project, steps)
        missed = missed_writes(present.project, steps, present.snapshot)
        unrestored |= {path: missed[path] for path in missed.keys() - {*plan.paths}}
        sides = [(each.before, each.after) for each in done]
        dropped = lost_commits(present.project.store, present.folder.root, sides)
        # An undo that only brought back a `.git` is taken back without deleting that.
        if not (plan.paths or plan.repositories or self._redo):
            if not (left or dropped or unrestored):
                raise _nothing_to_undo(self._name(steps), plan, from_git)
            unrestored |= {
                f"commit {ref.lost[0][:7]}": "korg restores only files" for ref in dropped
            }
        others, shared = _shared(present.project, steps, self.prompt, plan)
        overlap = (
            f"{'Step' if len(others) == 1 else 'Steps'} {some([str(seq) for seq in others])} "
            "ran at the same time, and may have made some of the changes."
        )
        remarks = [Remark(overlap, "warning")] if others else []
        cut_short = [step.seq for step in steps if self.prompt and _is_cut_short(present, step)]
        remarks += [Remark(_CUT_SHORT.format(seq), "warning") for seq in cut_short]
        if from_git:
            remarks.append(Remark(f"Kept what was only {_FROM_GIT}: {some(from_git)}", "aside"))
        elif not pulled and plan.changes and _moved_head(present.project, done[0]):
            remarks.append(Remark(_GIT_STAYS, "aside"))
        if self.prompt and (later := self.prompt.passed_over):
            names = some([f"prompt {seq}" for seq in later])
            remarks.append(Remark(f"Passed over, with nothing left to undo: {names}", "warning"))
        undoes = [seq for seq in seqs if not (pulled and seq in pulled.whole_steps)]
        details = {"undoes": undoes, "session": self._session, "conflicts": [], "merged": merged}
        return Preview(
            plan,
            self.prompt.seq if self.prompt else seqs[0],
            flags=merged_flags(merged) | dict.fromkeys(shared, Remark(SHARED, "alarm")),
            remarks=remarks,
            details=details | {"shared_with": others, "from_git": from_git},
            moved_refs=dropped,
            unrestored=unrestored,
            idle=_idle_hook_steps(present),
            cut_short=cut_short,
            needs_change=not self._redo,
        )

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        steps, _ = self._known_steps(present.project.ledger)
        if self.prompt:
            _close_unended(present, steps)
        # Read again, as any step that was open is closed by now.
        seqs = [step_at(present.project.ledger, seq).seq for seq in preview.details["undoes"]]
        undone = StepUndone(seqs, by, self._session, self._redo or None)
        if not self.prompt:
            return undone
        known = {step.seq for step in steps if step.type not in STARTS}
        return undone.replace(
            of_prompt=self.prompt.seq, only_pulled=sorted(known - {*seqs}) or None
        )

    def require_unshared(self, shown: Preview) -> None:
        """Refuses to take along, unasked, what others wrote while a prompt or session waited."""
        named = str(shown.target)
        if self._session:
            named = f"--session {shlex.quote(one_line(self._session))}"
        hint = f"`korg undo {named} --dry-run` shows the changes, and --yes undoes them."
        for seq in shown.running.keys() & shown.details["undoes"]:
            raise Refusal(
                f"Step {seq} was interrupted or is still running, so nothing was changed.",
                f"{hint} Stop the agent first.",
            )
        for seq in shown.cut_short:
            raise Refusal(f"{_CUT_SHORT.format(seq)} Nothing was changed.", hint)
        if (self.prompt or self._session) and (others := shown.details["shared_with"]):
            raise Refusal(
                f"Others may have made some of this {'prompt' if self.prompt else 'session'}'s "
                f"changes, as steps ran at the same time ({some([str(seq) for seq in others])}), "
                "so nothing was changed.",
                hint,
            )

    def _name(self, steps: list[Event]) -> str:
        if self.prompt:
            return f"prompt {self.prompt.seq}"
        return f"step {steps[0].seq}" if len(steps) == 1 else "these steps"

    def _left_elsewhere(self, project: Project, steps: list[Event]) -> dict[str, str]:
        """The other worktrees that the session or the steps changed, each with its undo."""
        ledger, left = project.ledger, {}
        if self.prompt and self.prompt.elsewhere:
            left = dict.fromkeys(self.prompt.elsewhere, f"undo {self.prompt.seq}")
        elif self._session:
            for folder in folders_changed(project, self._session):
                left[folder] = f"undo --session {shlex.quote(one_line(self._session))}"
        elif parts := [part for step in steps for part in parts_elsewhere(ledger, step)]:
            timeline, undone = Timeline(ledger), undone_steps(ledger)
            standing = (p for p in parts if p.seq not in undone and timeline.is_live(p.seq))
            left = {project.folder_of(part): f"undo {part.seq}" for part in standing}
        return {
            f"the worktree {folder.root.name}": f"{command_in(folder, command)} undoes it there"
            for folder, command in left.items()
            if folder is not project
        }

    def _known_steps(self, ledger: Ledger) -> tuple[list[Event], list[int]]:
        """The steps to take back, and the seqs of those whose changes no snapshot shows."""
        steps = self._steps(ledger)
        known = [step for step in steps if not why_no_snapshot(step)] or steps
        return known, sorted({step.seq for step in steps} - {step.seq for step in known})

    def _steps(self, ledger: Ledger) -> list[Event]:
        steps = {}
        for step in (step_at(ledger, seq) for seq in self._seqs):
            if step.branch != ledger.folder_id:
                parts = parts_elsewhere(ledger, step)
                step = next((part for part in parts if part.branch == ledger.folder_id), step)
            steps[step.seq] = step
        return [steps[seq] for seq in sorted(steps)]


def folders_changed(project: Project, session: str) -> list[Project]:
    """In a history with worktrees, the folders in which the session has changes left to undo."""
    folders, ledger = project.folders(), project.ledger
    worked = {event.branch for event in ledger.find(session=session)} if folders[1:] else ()
    return [
        folder
        for folder in folders
        if (folder.linked or ledger.id) in worked
        and changed_files(ledger, map(ledger.event, steps_of_session(folder, session)))
    ]


def folder_to_undo(project: Project, named: Event | str) -> Project:
    """Where a step or session is undone: here, unless it changed files only in another worktree."""
    ledger = project.ledger
    if isinstance(named, str):
        folders = folders_changed(project, named)
    elif named.speculative or len(project.folders()) == 1:
        return project
    else:
        parts = parts_elsewhere(ledger, step := step_at(ledger, named.seq))
        steps = [step, *parts] if not parts or changed_files(ledger, [step]) else parts
        folders = list(map(project.folder_of, steps))
    return project if project in folders or not folders else folders[0]


def undo_of_session(project: Project, session: str) -> Undo:
    """The undo of all the session's steps that are left to undo."""
    if seqs := steps_of_session(project, session):
        return Undo(*seqs, session=session)
    for other in folders_changed(project, session):
        raise Refusal(
            f"Session {one_line(session)} worked in the worktree {one_line(other.root.name)}.",
            f"{command_in(other, f'undo --session {shlex.quote(one_line(session))}')} undoes it.",
        )
    raise Refusal(
        f"Session {one_line(session)} has no live step in your folder that is left to undo.",
        "`korg log --all --session NAME` lists what it did.",
    )


def plan_reversal(
    present: Present,
    steps: list[Undoable],
    own: Container[int],
    noun: str,
    pulled: Pulled | None = None,
) -> tuple[RestorePlan, list[str]]:
    """The plan that takes `steps` back, and the paths in which later edits stay.

    A conflict is reported as that of the `noun`, and is not blamed on the seqs in `own`.
    With `pulled`, what git brought in stays.
    """
    project, reversal = present.project, Reversal(present.folder, present.snapshot)

    def require_none(clashes: list[Clash], step: Undoable) -> None:
        if clashes:
            raise Conflicted(explained(present, clashes, step.last, own), step.first, noun)

    changed = [step for step in steps if step.before != step.after]
    for step in reversed(changed):
        require_undropped(project, step.first - (step.first == step.last), step.before)
        require_undropped(project, step.last, step.after)
    for step in reversed(changed):
        before = pulled.start_of(step) if pulled else step.before
        clashes = reversal.take_back(before, step.after, step.intended)
        if pulled:
            clashes = [c for c in clashes if not pulled.settle(reversal.revision, step, c.path)]
        require_none(clashes, step)
    if pulled:
        pulled.finish_merges(reversal.revision)
    if changed:
        require_none([Clash(path, _IN_THE_WAY) for path in reversal.revision.clashes()], changed[0])
    plan = present.plan(reversal.revision.snapshot(), partly=True)
    kept = (reversal.kept - plan.work.files.keys()).union(plan.kept)
    plan = replace(
        plan,
        kept=sorted(kept),
        vanished=sorted(reversal.vanished),
        forgotten=sorted(reversal.forgotten.union(plan.forgotten)),
        lost=reversal.lost,
    )
    return plan, sorted(reversal.merged)


def _is_idle(present: Present, step: Event) -> bool:
    """Whether the step is open and has changed nothing, like a call that the user declined."""
    if step.type != StepStarted.TYPE or why_no_snapshot(step):
        return False
    if never_ran(present.project, step):
        return True
    done = undoable_of(present, step)
    is_same = same_files(present.project.store, done.before, done.after)
    return is_same and not named_changes(present, [step])


def _idle_hook_steps(present: Present) -> list[int]:
    """The folder's open steps that hooks began, and that have changed nothing."""
    ledger = present.project.ledger
    idle = []
    for start in filter(is_unowned, open_steps_of(ledger, ledger.folder_id)):
        # Only a warning depends on this, so a snapshot that is gone must not stop the undo.
        with suppress(KorgError):
            if _is_idle(present, start):
                idle.append(start.seq)
    return idle


def _close_unended(present: Present, steps: list[Event]) -> None:
    """Closes the open ones of `steps`, and their session's idle steps.

    Each would otherwise be credited later with the undo's changes.
    """
    project, session = present.project, steps[0].session
    settings = present.folder.settings
    recorder = Recorder(project, settings, session, None, Actor.HOOK, present.folder)
    seqs = {step.seq for step in steps}
    for start in open_steps_of(project.ledger, project.folder_id):
        is_ours = start.session == session and is_unowned(start)
        if is_ours and (start.seq in seqs or _is_idle(present, start)):
            recorder.close_unended(start, "A prompt was undone first.")
    present.recorder.observe(present.snapshot)


def _is_cut_short(present: Present, step: Event) -> bool:
    """Whether it is a hook's step that never ended, and whose changes may include the user's."""
    project = present.project
    if step.started:
        is_untimed = step.type == Gap.TYPE and not Gap.of(step, project.ledger).timed
        if not (is_untimed and entry_of(project, step).all_changes):
            return False
    elif step.seq in present.ended:
        return False
    start = project.ledger.event(step.started or step.seq)
    return is_unowned(start) and paths_named(project, start) is None


def _with_marked_losses(present: Present, plan: RestorePlan, steps: list[Event]) -> RestorePlan:
    """`plan` with only the losses marked on the steps. Open steps and older ones have no marks."""
    project, marked = present.project, set[str]()
    for step in steps if plan.lost else ():
        if not (step.started and read_meta(project.store, snapshot_of(step)).protects_ignored):
            return plan
        marked.update(entry_of(project, step).lost)
    return replace(plan, lost={path: why for path, why in plan.lost.items() if path in marked})


def _moved_head(project: Project, step: Undoable) -> bool:
    before, after = (read_meta(project.store, s).refs.commit for s in (step.before, step.after))
    return bool(before and after) and before != after


def _shared(
    project: Project, steps: list[Event], prompt: UndoOfPrompt | None, plan: RestorePlan
) -> tuple[list[int], list[str]]:
    """The other steps that ran at the same time, and the paths that they may have changed."""
    ledger = project.ledger
    own = {step.started or step.seq for step in steps}.union(prompt.starts if prompt else ())
    others, paths = set(), set()
    for step in steps:
        if starts := set(AnyEvent.of(step, ledger).shared_with or ()) - own:
            changed = {change.path for change in changes_of(ledger, step)}
            changed = changed.union(plan.private, plan.adjusted)
            for start in starts:
                named = paths_named(project, ledger.event(start))
                if reached := changed if named is None else changed & named:
                    others.add(step_at(ledger, start).seq)
                    paths |= reached
    return sorted(others), sorted(paths)


def _nothing_to_undo(what: str, plan: RestorePlan, from_git: list[str]) -> Refusal:
    if from_git:
        hint = f"What was only {_FROM_GIT} stays, unless you undo its step: {some(from_git)}"
    elif unstored := plan.kept:
        hint = f"Ignored or skipped, so korg cannot put them back: {some(unstored)}"
    else:
        hint = "`korg log --path .` lists the steps that changed files."
    return NothingToUndo(f"The folder holds no change of {what} that korg can undo.", hint)
