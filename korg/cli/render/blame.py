"""Prints a file with who wrote each line, and below it each prompt once."""

from collections.abc import Iterator, Sequence
from itertools import cycle, groupby

from rich.segment import Segment, Segments
from rich.style import Style

from korg.cli.output import out
from korg.cli.styled import Text
from korg.history.authorship import NOBODY, BlamedLine
from korg.history.read import short_agent
from korg.text import count, one_line, printable, some

_COLOURS = ("cyan", "green", "magenta", "yellow", "blue")
_DIM = Style(dim=True)
_PROMPT_CHARS = 300


def show_blame(lines: Sequence[BlamedLine]) -> None:
    causes: dict[str, list[BlamedLine]] = {}
    for line in sorted(lines, key=lambda line: (line.timestamp or "", line.seq or 0)):
        if line.origin == "step":
            causes.setdefault(_cause(line), []).append(line)
    colours = dict(zip(causes, cycle(_COLOURS)))
    ledgers = dict.fromkeys(line.ledger for line in lines if line.ledger)
    marks = {ledger: f"{_letters(number)}:" for number, ledger in enumerate(ledgers)}
    out.print(Segments(_rows(lines, colours, marks)), end="")
    out.print()
    for cause, written in causes.items():
        _show_cause(cause, written, colours[cause], marks)
    for origin, meaning in NOBODY.items():
        if words := list(dict.fromkeys(_who(line) for line in lines if line.origin == origin)):
            out.print(f"{some(words)}: {meaning}", style="dim")
    for ledger, mark in marks.items():
        out.print(f"{mark} events of the ledger {one_line(ledger)}", style="dim")


def _rows(
    lines: Sequence[BlamedLine], colours: dict[str, str], marks: dict[str, str]
) -> Iterator[Segment]:
    """The file's lines. On a terminal a run of them is labelled once; in a pipe each, for grep."""
    seqs = max(len(_seq(line, marks)) for line in lines)
    names, numbers = max(len(_who(line)) for line in lines), len(str(lines[-1].line))
    for (seq, who), run in groupby(lines, key=lambda line: (_seq(line, marks), _who(line))):
        label = f"{seq:>{seqs}} {who:<{names}}" if seqs else f"{who:<{names}}"
        for line in run:
            colour = colours[_cause(line)] if line.origin == "step" else "dim"
            yield Segment(label, Style.parse(colour))
            yield Segment(f" {line.line:>{numbers}} │", _DIM)
            yield Segment(f" {printable(line.text).expandtabs(4)}\n" if line.text else "\n")
            label = " " * len(label) if out.is_terminal else label


def _show_cause(cause: str, written: list[BlamedLine], colour: str, marks: dict[str, str]) -> None:
    seqs = some(list(dict.fromkeys(_seq(line, marks) for line in written)))
    agents = ", ".join(dict.fromkeys(map(_who, written)))
    out.show((f"{seqs} {agents}", colour), (f"  {count(len(written), 'line')}", "dim"))
    text = Text(one_line(" ".join(cause.split()), _PROMPT_CHARS))
    for row in text.wrap(max(out.width - 2, 20)) if out.is_terminal else [text]:
        out.show("  ", row)


def _cause(line: BlamedLine) -> str:
    return line.prompt or line.action or ""


def _seq(line: BlamedLine, marks: dict[str, str]) -> str:
    return f"{marks.get(line.ledger or '', '')}{line.seq or ''}"


def _who(line: BlamedLine) -> str:
    if line.origin == "step":
        return one_line(short_agent(line.agent or "korg"), 12)
    return line.commit[:7] if line.commit else _word(line.origin)


def _word(origin: str) -> str:
    return "new" if origin == "unrecorded" else origin


def _letters(number: int) -> str:
    return chr(ord("a") + number % 26) * (number // 26 + 1)
