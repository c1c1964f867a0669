"""A run's question, with all that is being approved: a plan, a held command or a landing."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from korg.board.shapes.swarm import Question
from korg.history.events import Choice
from korg.tui.dialogs.dialog import Dialog, buttons, page
from korg.tui.plan import plan_lines
from korg.tui.words import BLANK


class QuestionDialog(Dialog[Choice]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "approve"),
        Binding("n", "reject"),
        Binding("e", "amend"),
    ]

    def __init__(self, question: Question, diff: Content) -> None:
        super().__init__(question.text)
        self.question, self._diff = question, diff

    def body(self) -> ComposeResult:
        yield page(self._lines)
        amend = [("e", "Amend", "amend")] if self.question.amend else []
        choices = ("y", "Approve", "approve"), ("n", "Reject", "reject")
        yield buttons(*choices, *amend, ("esc", "Later", "close"))

    def _lines(self, width: int) -> Iterator[Content]:
        question = self.question
        if question.plan:
            yield from plan_lines(question.plan, width, whole=True)
        if question.command:
            yield Content.styled(f"$ {question.command}", "bold $text-secondary")
        if question.note:
            yield from [BLANK] * bool(question.plan or question.command)
            yield Content(question.note)
        if self._diff:
            yield self._diff

    def action_approve(self) -> None:
        self.answer("approve")

    def action_reject(self) -> None:
        self.answer("reject")

    def action_amend(self) -> None:
        if self.question.amend:
            self.answer("amend")
