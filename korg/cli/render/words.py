"""Small pieces that several views share: changed paths, commands to paste and labelled lines."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from korg.cli.options import GLOBAL
from korg.cli.output import err, out
from korg.cli.styled import Text
from korg.ledger.confinement import Confinement
from korg.text import count, one_line

_LABEL = 10
_SIGNS = {"added": ("+", "green"), "modified": ("~", "yellow"), "deleted": ("-", "red")}


def changed_paths(changes: Iterable[tuple[str, str]], width: int) -> Text:
    """Each (status, path) behind its sign, or only their number if they do not fit."""
    changes = list(changes)
    named = Text(" ").join(signed(*change) for change in changes[:width])
    return named if named.cell_len <= width else Text(count(len(changes), "file"), "yellow")


def korg_command(words: str, root: Path | None = None) -> str:
    """A command to paste. It names `root`, or the same project as the one that is running."""
    root = root or GLOBAL.repo
    repo = f" --repo {shlex.quote(str(root))}" if root else ""
    return one_line(f"korg {words}{repo}")


def show_facts(facts: Iterable[tuple[str, str | Text]]) -> None:
    """Labelled lines. On a terminal, a sentence that is too long wraps under itself."""
    for label, value in facts:
        text = Text.assemble(value)
        wraps = out.is_terminal and " " in text.plain
        for line in text.wrap(max(out.width - _LABEL, 20)) if wraps else [text]:
            out.print(Text.assemble((f"{label:<{_LABEL}}", "dim"), line))
            label = ""


def signed(status: str, path: str) -> Text:
    sign, style = _SIGNS.get(status, _SIGNS["modified"])
    # Without the space, a changed /etc/hosts would read as ~/etc/hosts.
    return Text(sign + " " * path.startswith("/") + one_line(path), style)


def show_fact(label: str, text: str, warning: str = "") -> None:
    out.print(Text.assemble((f"  {label:<6} ", "dim"), text, (warning, "yellow")))


def show_sandbox(used: Confinement) -> None:
    """Says on stderr where commands run."""
    title, *gaps = used.lines()
    err.print(f"Commands run {title}.", style="dim" if used.name else "yellow")
    for gap in gaps:
        err.print(f"  {gap}", style="dim")


def show_step(purpose: str, command: str) -> None:
    out.print(Text.assemble((f"  {purpose:<16}", "dim"), (command, "cyan")))
