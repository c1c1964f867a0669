"""Chooses what an undo takes back: a prompt, a step, or the latest prompt that still stands."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from korg.errors import Refusal
from korg.history.events import LAND, Actor
from korg.history.project import Project
from korg.history.read import recorded_snapshot, undone_steps, why_no_snapshot
from korg.history.restore.elsewhere import command_in
from korg.history.restore.missed import missed_writes
from korg.history.restore.undo import NothingToUndo, Undo, UndoOfPrompt, folder_to_undo
from korg.history.restore.undoable import steps_left
from korg.history.sessions import (
    Prompt,
    Standing,
    cancel_out,
    effects_of,
    newest_prompts,
    prompt_at,
    step_ends,
)
from korg.ledger.events import PROMPT, Event
from korg.text import one_line

_T = TypeVar("_T")


def undo_at(project: Project, seq: int, *, only_here: bool = False) -> tuple[Project, Undo]:
    """The undo of the prompt or step `seq`, and the folder to apply it in.

    That is another worktree if the files were changed only there, unless `only_here`.
    """
    event = project.ledger.event(seq)
    if event.tool == PROMPT and (prompt := prompt_at(project, seq)):
        folders = _folders_changed(project, prompt)
        folder = project if only_here or project in folders or not folders else folders[0]
        return folder, undo_of_prompt(folder, prompt)
    return project if only_here else folder_to_undo(project, event), Undo(seq)


def undo_latest(
    project: Project,
    attempt: Callable[[Project, Undo], _T],
    *,
    only_here: bool = False,
    chat: Mapping[str, int] | None = None,
) -> _T:
    """Has `attempt` undo the latest prompt whose changes still stand, in the folder that it gets.

    The prompt was given in this folder, or changed files in it. A `korg apply` counts as one.
    With `chat`, only the prompts of those sessions count, each up to its seq.
    Only a plan shows that the user took the changes out by hand, so `attempt` may be called again.
    """
    passed_over: list[int] = []
    standing = Standing(project.ledger)
    found: list[Iterator[Prompt | Event]] = [newest_prompts(project), _applied(project)]
    if chat:
        found = [newest_prompts(project, session, through) for session, through in chat.items()]
    for prompt in heapq.merge(*found, key=lambda each: -each.seq):
        if isinstance(prompt, Event):
            if not standing.is_undone(prompt.seq):
                with suppress(NothingToUndo):
                    return attempt(project, Undo(prompt.seq))
            continue
        effects = effects_of(project, prompt)
        if cancel_out([each for each in effects if not standing.is_undone(each.seq)]):
            _require_none_missed(project, prompt)
            continue
        folders = _folders_changed(project, prompt)
        if project in folders:
            folder = project
        elif folders and prompt.folder == project.folder_id and not only_here:
            folder = folders[0]
        else:
            continue
        if not _only_unknown_left(folder, prompt):
            with suppress(NothingToUndo):
                return attempt(folder, undo_of_prompt(folder, prompt, passed_over))
        passed_over.append(prompt.entry.seq)
    raise Refusal(
        f"No prompt{' of this session' if chat else ''} has changes left to undo in this folder.",
        "`korg prompts` lists the prompts, and `korg log --path .` the steps that changed files.",
    )


def undo_of_prompt(project: Project, prompt: Prompt, passed_over: list[int] | None = None) -> Undo:
    """The undo of the prompt's steps that are left to undo in the project's folder."""
    folders = _folders_changed(project, prompt)
    if project not in folders:
        _require_none_missed(project, prompt)
        raise _why_not(project, prompt, folders)
    ledger = project.ledger
    seqs = steps_left(ledger, map(ledger.event, step_ends(ledger, prompt)))
    others = [folder for folder in folders if folder is not project]
    asked = UndoOfPrompt(prompt.entry.seq, prompt.text, [*prompt.ends], others, passed_over)
    return Undo(*seqs, prompt=asked)


def _require_none_missed(project: Project, prompt: Prompt) -> None:
    """Refuses to take a prompt for one without changes, if a step of it wrote a file unseen."""
    ledger = project.ledger
    if prompt.ends and (now := recorded_snapshot(ledger)):
        ends = map(ledger.event, step_ends(ledger, prompt))
        for path, why in missed_writes(project, ends, now).items():
            raise Refusal(
                f"Cannot undo prompt {prompt.seq} in {one_line(path)}: {why}.",
                "`korg undo SEQ` undoes an earlier prompt, and `korg prompts` lists them.",
            )


def _applied(project: Project) -> Iterator[Event]:
    """The landings of `korg apply` in the project's folder, newest first."""
    found = project.ledger.find(tool=LAND, branch=project.folder_id, newest_first=True)
    return (landing for landing in found if landing.started and landing.agent == Actor.APPLY)


def _folders_changed(project: Project, prompt: Prompt) -> list[Project]:
    """The folders in which the prompt has changes left to undo, or a step that is running."""
    ledger = project.ledger
    standing, effects = Standing(ledger, prompt.seq), effects_of(project, prompt)
    running = [each for each in effects if each.running and not standing.is_undone(each.seq)]
    left = [*standing.left(effects), *running]
    one_of_each = {effect.folder: effect.seq for effect in left}
    return [project.folder_of(ledger.event(seq)) for seq in one_of_each.values()]


def _only_unknown_left(folder: Project, prompt: Prompt) -> bool:
    """Whether an undo has already taken back all of the prompt that snapshots show."""
    ledger = folder.ledger
    changing = [effect for effect in effects_of(folder, prompt) if effect.changed_files]
    left = Standing(ledger, prompt.seq).left(changing)
    return left != changing and all(why_no_snapshot(ledger.event(each.seq)) for each in left)


def _why_not(project: Project, prompt: Prompt, folders: list[Project]) -> Refusal:
    seq, ledger = prompt.entry.seq, project.ledger
    if not prompt.restorable:
        return Refusal(
            f"Prompt {seq} was imported and has no snapshot, so korg cannot undo it.",
            "After `korg setup`, new sessions have them.",
        )
    if folders:
        return Refusal(
            f"Prompt {seq} changed files in the worktree {one_line(folders[0].root.name)}.",
            f"{command_in(folders[0], f'undo {seq}')} undoes it.",
        )
    changing = [effect.seq for effect in effects_of(project, prompt) if effect.changed_files]
    if not changing:
        did = "landed nothing" if prompt.kind else "changed no file"
        return Refusal(
            f"Prompt {seq} {did}, so there is nothing to undo.",
            "`korg prompts` lists the files of each prompt.",
        )
    undone = undone_steps(ledger, prompt.seq)
    if by := max(undone.get(each, 0) for each in changing):
        return Refusal(
            f"Prompt {seq} was already undone by event {by}.", f"`korg undo {by}` brings it back."
        )
    return Refusal(
        f"Prompt {seq} was already taken back by a rewind.", "`korg redo` takes a rewind back."
    )
