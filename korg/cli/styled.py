"""Text in colours. It is a small part of rich's `Text`, whose import would slow every command."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.text

_ATTRIBUTES = {"bold": 1, "dim": 2, "italic": 3, "underline": 4, "reverse": 7}
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
# They would ring the bell or move the cursor.
_DROPPED = dict.fromkeys((7, 8, 11, 12, 13))


class Text:
    """Pieces of text, each with a style such as "bold red". Its own style lies under them all."""

    def __init__(self, text: str = "", style: str = "") -> None:
        self._style = style
        self._pieces = [(text.translate(_DROPPED), "")] if text else []

    @classmethod
    def assemble(cls, *parts: "str | Text | tuple[str, str]", style: str = "") -> "Text":
        whole = cls("", style)
        for part in parts:
            whole.append(Text(*part) if isinstance(part, tuple) else part)
        return whole

    @property
    def plain(self) -> str:
        return "".join(text for text, _ in self._pieces)

    @property
    def cell_len(self) -> int:
        """How many columns it takes."""
        if (plain := self.plain).isascii():
            return len(plain)
        from rich.cells import cell_len

        return cell_len(plain)

    def __str__(self) -> str:
        return self.plain

    def __bool__(self) -> bool:
        return any(text for text, _ in self._pieces)

    def __add__(self, other: "str | Text") -> "Text":
        return self.copy().append(other)

    def copy(self) -> "Text":
        return self._with(self._pieces)

    def append(self, text: "str | Text", style: str = "") -> "Text":
        self._pieces += (Text(text, style) if isinstance(text, str) else text)._styled()
        return self

    def join(self, texts: Iterable["Text"]) -> "Text":
        whole = self._with([])
        for number, text in enumerate(texts):
            whole.append(self if number else "").append(text)
        return whole

    def stylize(self, style: str) -> None:
        self._pieces = [(text, f"{own} {style}") for text, own in self._pieces]

    def truncate(self, width: int) -> None:
        """Ends it with an ellipsis if it takes more columns than that."""
        if self.cell_len > width:
            from rich.cells import set_cell_size

            kept = set_cell_size(self.plain, width - 1) + "…"
            self._pieces = self._restyled(kept, 0)._pieces

    def wrap(self, width: int) -> Iterator["Text"]:
        """Its lines, broken between words, without the spaces at their ends."""
        plain, start = self.plain, 0
        lines = [plain]
        if self.cell_len > width:
            from rich.console import Console

            lines = [line.plain for line in self.__rich__().wrap(Console(), width)]
        for line in map(str.rstrip, lines):
            start = max(plain.find(line, start), start)
            yield self._restyled(line, start)
            start += len(line)

    def with_codes(self, *, coloured: bool) -> str:
        """As a terminal takes it. Each line ends with its styles off."""
        shown = []
        for text, style in self._styled():
            words = style.split()
            codes = [code for name, code in _ATTRIBUTES.items() if name in words]
            codes += [_COLOURS[word] for word in words if coloured and word in _COLOURS][-1:]
            on = f"\x1b[{';'.join(map(str, codes))}m"
            lines = (f"{on}{line}\x1b[0m" if codes and line else line for line in text.split("\n"))
            shown.append("\n".join(lines))
        return "".join(shown)

    def __rich__(self) -> "rich.text.Text":
        import rich.text

        return rich.text.Text.assemble(*((text, style.strip()) for text, style in self._styled()))

    def _styled(self) -> list[tuple[str, str]]:
        return [(text, f"{self._style} {style}") for text, style in self._pieces]

    def _with(self, pieces: list[tuple[str, str]]) -> "Text":
        other = Text("", self._style)
        other._pieces = list(pieces)
        return other

    def _restyled(self, plain: str, start: int) -> "Text":
        """`plain` in the styles that this text has from `start` on."""
        pieces, at = [], -start
        for text, style in self._pieces:
            pieces.append((plain[max(at, 0) : max(at + len(text), 0)], style))
            at += len(text)
        return self._with([piece for piece in pieces if piece[0]])
