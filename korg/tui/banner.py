"""A pending question, announced without taking the focus."""

from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from korg.board.shapes.swarm import Question
from korg.text import one_line
from korg.tui.words import BLANK, spread


class Banner(Widget):
    pending: reactive[list[Question]] = reactive(list)

    def watch_pending(self, before: list[Question], pending: list[Question]) -> None:
        self.display = bool(pending)
        if {question.seq for question in pending} - {question.seq for question in before}:
            self.app.bell()

    def render(self) -> Content:
        if not self.pending:
            return BLANK
        first, *others = self.pending
        about = one_line(first.command or first.note, 300)
        more = f"{len(others)} more · " if others else ""
        return spread(
            Content.assemble((f"? {first.text}  ", "bold"), about),
            Content.assemble(more, "press ", ("a", "bold underline"), " to answer"),
            self.size.width,
        )

    async def on_click(self) -> None:
        await self.run_action("app.answer")
