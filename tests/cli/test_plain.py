"""What korg does without typer and rich is what they would do."""

import io
import random
from functools import cache

import pytest
import rich.console
import rich.text
import typer

from korg.cli import commands
from korg.cli.options import GLOBAL
from korg.cli.output import Console
from korg.cli.styled import Text
from korg.cli.tree import load_command

WORDS = ["3", "0", "-1", "1_0", "a b", "", "-", "--", "--repo", "--model", "-h", "--no", "-n3"]
STYLES = ["", "", "dim", "bold red", "cyan", "italic"]
PIECES = ["word ", "two words ", "漢字", "[bold]", ":smile:", "é…", "\r", "x" * 15, " "]
command_named = cache(load_command)


@pytest.mark.parametrize(
    "name",
    [
        "status",
        "log",
        "prompts",
        "sessions",
        "undo",
        "rewind",
        "campaign",
        "resume",
        "setup",
        "serve",
    ],
)
def test_a_plain_call_gets_the_values_that_typer_gives(name, monkeypatch):
    rng, command, plain = random.Random(name), command_named(name), 0
    flags = [flag for each in command.params for flag in each.opts if flag.startswith("-")]
    for _ in range(400):
        words = [rng.choice(rng.choice([flags, WORDS])) for _ in range(rng.randrange(5))]
        monkeypatch.setattr(GLOBAL, "__dict__", {})
        if call := commands.plain_call([name, *words]):
            shared, plain = dict(vars(GLOBAL)), plain + bool(words)
            vars(GLOBAL).clear()
            typed = command.make_context(name, list(words)).params
            typed = {k: list(v) or None if isinstance(v, tuple) else v for k, v in typed.items()}
            assert (call.keywords, shared) == (typed, vars(GLOBAL)), words
    assert plain > 10


def test_a_mistake_is_left_to_typer():
    assert commands.plain_call(["campaign", "--cluster", "nowhere"]) is None
    for words in (["-n", "0"], ["-n", "x"], ["--json=1"], ["--session"], ["a", "b"]):
        assert commands.plain_call(["log", *words]) is None
        with pytest.raises(typer.TyperException):
            command_named("log").make_context("log", words)


def built(kind, seed):
    rng = random.Random(seed)

    def some():
        return kind("".join(rng.choices(PIECES, k=rng.randrange(4))), rng.choice(STYLES))

    text = rng.choice([some() + some(), some().join([some(), some()])])
    text = kind.assemble(text, ("tail", rng.choice(STYLES)), some(), style=rng.choice(STYLES))
    if rng.random() < 0.3:
        text.stylize("dim")
    if rng.random() < 0.5:
        text.truncate(rng.randint(2, 30), **({} if kind is Text else {"overflow": "ellipsis"}))
    return text


def cells(printed):
    text, console = rich.text.Text.from_ansi(printed), rich.console.Console()
    return [(char, text.get_style_at_offset(console, n)) for n, char in enumerate(text.plain)]


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "33"},
        {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": "1"},
        {"FORCE_COLOR": "1", "TERM": "dumb"},
        {"FORCE_COLOR": "1", "TTY_COMPATIBLE": "0"},
        {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "0", "NO_COLOR": ""},
    ],
)
def test_a_line_looks_as_rich_prints_it(variables, monkeypatch, capsys):
    monkeypatch.setattr("os.environ", variables)
    ours = Console()
    theirs = rich.console.Console(file=io.StringIO(), soft_wrap=True, _environ=variables)
    for name in ("is_terminal", "is_interactive", "width"):
        assert getattr(ours, name) == getattr(theirs, name)
    for seed in range(40):
        ours.print(built(Text, seed))
        with theirs.capture() as capture:
            theirs.print(built(rich.text.Text, seed))
        assert cells(capsys.readouterr().out) == cells(capture.get()), seed
    assert "rich" not in vars(ours)


def test_a_wrapped_text_keeps_its_words_and_styles():
    text = Text.assemble(("one two ", "red"), ("two three", "cyan"))
    assert [line.with_codes(coloured=True) for line in text.wrap(7)] == [
        "\x1b[31mone two\x1b[0m",
        "\x1b[36mtwo\x1b[0m",
        "\x1b[36mthree\x1b[0m",
    ]
