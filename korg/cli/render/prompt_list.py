"""The few lines that stand for a prompt in a list."""

from collections.abc import Iterator

from korg.cli.render.words import signed
from korg.cli.styled import Text
from korg.history.read import short_agent
from korg.history.sessions import PromptSummary
from korg.text import count, local_time, one_line

_CHECK_STYLES = {"passed": "green", "failed": "red"}


def prompt_lines(prompt: PromptSummary, width: int, digits: int, place: str = "") -> Iterator[Text]:
    """Its number and text, its files, and its figures, within `width` columns."""
    mark = "undone" if prompt.undone else "partly undone" if prompt.partly_undone else ""
    words = " ".join(prompt.text[: 4 * width].split())
    text = Text(one_line(f"$ {words}" if prompt.kind == "exec" else words))
    text.stylize("dim" if prompt.undone else "bold")
    indent, tag = " " * (digits + 2), f"  ({mark})" if mark else ""
    room = max(width - len(indent), 20)
    text.truncate(max(room - len(tag), 10))
    yield Text.assemble((f"{prompt.seq:>{digits}}  ", "cyan"), text, (tag, "yellow"))
    if prompt.files:
        yield Text(indent) + _files(prompt, room)
    line = Text()
    for fact in _facts(prompt, place):
        if line and line.cell_len + 3 + fact.cell_len > room:
            yield Text(indent) + line
            line = Text()
        line += Text.assemble((" · " if line else "", "dim"), fact)
    yield Text(indent) + line


def _files(prompt: PromptSummary, room: int) -> Text:
    """As many of the files as fit, and the lines that were added and removed."""
    lines = Text.assemble("  ", (f"+{prompt.added:,}", "green"), (f" -{prompt.removed:,}", "red"))
    lines = lines if prompt.added or prompt.removed else Text()
    total, fitting = len(prompt.files), Text(count(len(prompt.files), "file"), "yellow")
    named = Text()
    for number, file in enumerate(prompt.files[:room], 1):
        named += Text(" " if named else "") + signed(file.status, file.path)
        whole = named + Text(f" and {total - number:,} more" if number < total else "", "dim")
        if whole.cell_len + lines.cell_len <= room:
            fitting = whole
    return fitting + lines


def _facts(prompt: PromptSummary, place: str) -> list[Text]:
    latest = prompt.checks[-1].result if prompt.checks else ""
    facts = (
        (local_time(prompt.began, "%d %b %H:%M"), "dim"),
        (short_agent(prompt.agent) if prompt.agent and prompt.kind != "exec" else "", "dim"),
        ("imported" if prompt.imported else "", "dim"),
        ("" if prompt.kind == "exec" else count(prompt.steps, "step"), ""),
        (prompt.checks_in_words(), _CHECK_STYLES.get(latest, "yellow")),
        (prompt.time_in_words() if prompt.steps or prompt.model_calls else "", ""),
        (str(prompt.cost), ""),
        (place, "dim"),
    )
    return [Text(text, style) for text, style in facts if text]
