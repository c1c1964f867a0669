"""The top line: the project, how its run stands, and whether the chain verifies."""

from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from korg.board.shapes.ledger import Chain
from korg.board.shapes.swarm import Swarm
from korg.text import count, one_line
from korg.tui.words import BAD, BLANK, BUSY, mark, muted, spread


class Header(Widget):
    swarm = reactive(Swarm())
    chain: reactive[Chain | None] = reactive(None)

    def __init__(self, project: str) -> None:
        super().__init__()
        self._project = one_line(project, 24)

    def render(self) -> Content:
        status = self.swarm.status
        left = Content.assemble(
            ("korg ", f"bold {BUSY}"),
            (f"{self._project}  ", "bold"),
            BLANK if status == "idle" else mark(status, f"{status}  "),
            muted(one_line(self.swarm.task, 300)),
        )
        right = verdict(self.chain) if self.chain else muted("chain not checked")
        return spread(left, " " + right, self.size.width)

    async def on_click(self) -> None:
        await self.app.run_action("chain", self.screen)


def verdict(chain: Chain) -> Content:
    match chain.state:
        case "valid":
            return mark("valid", f"{count(chain.checked, 'event')} verified")
        case "invalid":
            return Content.styled(" ✗ chain broken (v) ", f"bold reverse {BAD}")
        case "verifying":
            return mark("verifying", f"verifying {chain.checked:,} of {chain.total:,}")
    return muted("no ledger yet")
