"""Carries out the editor's actions: a prompt's diff, and an undo through the restore flow."""

from collections.abc import Callable
from dataclasses import dataclass, field

from korg.capture.chat import close_interrupted
from korg.errors import Refusal
from korg.history.events import Actor
from korg.history.project import Project
from korg.history.read import changes_by
from korg.history.restore import (
    VERBS,
    NothingRestored,
    Preview,
    TitledOperation,
    Undo,
    apply,
    preview,
    session_of,
    undo_at,
)
from korg.history.sessions import patch_of, summarise_prompt
from korg.lsp.buffers import Buffer
from korg.lsp.histories import History
from korg.spelling import real_path
from korg.text import count, one_line, some
from korg.workspace.trees import patch

_PATHS_SHOWN = 8


def diff_of(history: History, seq: int) -> tuple[str, str]:
    """A file name and the diff of the step's prompt, or of the step if it has no prompt."""
    project = history.project
    step = project.ledger.event(seq)
    if not (prompt := history.steps.prompt(step)):
        patches = (patch(project.store, change) for change in changes_by(project, step))
        return f"step-{seq}.diff", "".join(each.text for each in patches)
    summary = summarise_prompt(project, prompt)
    parts = [f"# Prompt {summary.seq}: {one_line(summary.text, 500)}\n"]
    parts += [f"# Not shown: {one_line(file.path)}\n" for file in summary.files if file.private]
    parts += [patch_of(project, file).text for file in summary.files]
    return f"prompt-{summary.seq}.diff", "".join(parts)


def undo_of(project: Project, seq: int) -> Undo:
    """The undo of a prompt or step in this folder. It never changes another worktree."""
    if project.ledger.open_steps():
        close_interrupted(project)
    return undo_at(project, seq, only_here=True)[1]


@dataclass
class EditorUndo:
    """An undo that is previewed, asked about and applied, unless it meets unsaved text."""

    project: Project
    operation: TitledOperation
    # The buffers that are open at the moment of the call.
    buffers: Callable[[], list[Buffer]]
    _shown: Preview = field(init=False)

    def question(self) -> str:
        """Previews the undo, and words what it would do."""
        with session_of(self.project, self.operation.session_kind, Actor.EDITOR) as recorder:
            shown = self._shown = preview(recorder, self.operation)
        if shown.is_futile:
            raise NothingRestored(shown)
        self._require_saved(shown)
        rows = [row for group in shown.listed_paths(_PATHS_SHOWN).values() for row in group]
        changes = [
            f"{VERBS[kind]} {one_line(path, 100)}" + (f" ({flag.sentence})" if flag else "")
            for kind, path, flag in rows[:_PATHS_SHOWN]
        ]
        if rows[_PATHS_SHOWN:]:
            changes.append(f"change {count(len(rows) - _PATHS_SHOWN, 'more path')}")
        title = self.operation.title(self.project).text
        warnings = [remark.sentence for remark in shown.warnings()]
        notes = [remark.sentence for remark in shown.notes(most_refs=2)]
        return " ".join([*warnings, f"{title}? This will {', '.join(changes)}.", *notes])

    def carry_out(self, *, asked: bool) -> tuple[bool, str]:
        """Applies what was previewed. Returns whether all was undone, and the words to say so."""
        operation = self.operation
        if not asked and isinstance(operation, Undo):
            operation.require_unshared(self._shown)
        with session_of(self.project, operation.session_kind, Actor.EDITOR) as recorder:
            digest = self._shown.digest
            event, done = apply(recorder, operation, Actor.EDITOR, digest, self._require_saved)
        words = [remark.sentence for remark in done.warnings()]
        verb = "Undone only in part: restored" if done.unrestored else "Restored"
        words.append(f"{verb} {some(done.plan.paths)}. `korg undo {event.seq}` takes that back.")
        return not done.unrestored, " ".join(words)

    def _require_saved(self, planned: Preview) -> None:
        paths = {real_path(self.project.root / path): path for path in planned.plan.paths}
        unsaved = {
            paths[each.file] for each in self.buffers() if each.file in paths and each.is_unsaved()
        }
        if unsaved:
            raise Refusal(
                f"There are unsaved edits in {some(sorted(unsaved))}, so nothing was changed.",
                "Save or discard them, and try again.",
            )
