"""What the scrolling panes and dialogs are made of."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from korg.tui.words import lines

Layout = Callable[[int], Iterable[Content]]


class Fitted(Widget):
    """Lines that are laid out anew for each width."""

    def __init__(self, layout: Layout = lambda width: ()) -> None:
        super().__init__()
        self._lay_out = layout

    def show(self, layout: Layout) -> None:
        self._lay_out = layout
        self.clear_cached_dimensions()
        self.refresh(layout=True)

    def render(self) -> Content:
        return lines(self._lay_out(self.size.width))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return lines(self._lay_out(width)).get_height({}, width)


class Scroller(VerticalScroll):
    ALLOW_MAXIMIZE = True
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", "Scroll down", show=False),
        Binding("k", "scroll_up", "Scroll up", show=False),
    ]


class TextPane(Scroller):
    def __init__(self) -> None:
        self.lines = Fitted()
        super().__init__(self.lines)
