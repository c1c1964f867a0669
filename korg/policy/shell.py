"""Finds the simple commands in a line of shell, as far as its text shows them."""

import os
import re
import shlex
from collections.abc import Iterator

import tree_sitter_bash
from msgspec import Struct, field
from tree_sitter import Language, Node, Parser

MAX_NESTING = 16

_BASH = Language(tree_sitter_bash.language())
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
# Programs that run the command which follows, each with its options that take a value.
_WRAPPERS = {
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group --chdir",
    "doas": "-u -C",
    "env": "-u -C --unset --chdir",
    "timeout": "-k -s --kill-after --signal",
    "xargs": "-a -d -E -I -L -n -P -s",
    "nice": "-n",
    "time": "-f -o",
    "exec": "-a",
    "stdbuf": "-i -o -e",
    "npx": "-p --package",
    "uvx": "--from --with -p --python",
    **dict.fromkeys(("command", "builtin", "nohup", "setsid"), ""),
    **dict.fromkeys(("uv run", "poetry run", "pipx run"), "--with -p --python --project"),
}
# Options before a subcommand that take a value.
_BEFORE_SUBCOMMAND = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env",
    "korg": "--repo --provider --model --base-url --mode",
    "npm": "--prefix -w --workspace",
    "pnpm": "-C --dir -F --filter",
    "cargo": "-C --config",
}
_ASSIGNMENT = re.compile(r"\w+=")
_PYTHON = re.compile(r"python[\d.]*")


class TooDeep(Exception):
    """Commands are wrapped in more than `MAX_NESTING` others."""


class Script(Struct):
    # Each command's words, as written and again with each wrapper taken off.
    commands: list[list[str]] = field(default_factory=list)
    # The files that redirections and assignments name.
    files: list[str] = field(default_factory=list)


def read_script(text: str) -> Script:
    script = Script()
    _add_text(script, text, 0)
    return script


def _add_text(script: Script, text: str, depth: int) -> None:
    nodes = [Parser(_BASH).parse(text.encode(errors="replace")).root_node]
    for node in nodes:
        nodes.extend(node.named_children)
        if node.type == "command":
            _add_command(script, _words(node, "name", "argument") + _stray_words(node), depth)
        elif node.type == "file_redirect":
            script.files += _words(node, "destination")
        elif node.type in ("variable_assignment", "for_statement"):
            script.files += _words(node, "value")


def _stray_words(command: Node) -> list[str]:
    """The words after a redirection: the grammar counts `push` in `git >log push` as its own."""
    outer = command.parent.children_by_field_name("redirect") if command.parent else []
    return [word for redirect in outer for word in _words(redirect, "destination")[1:]]


def _words(node: Node, *fields: str) -> list[str]:
    return [_unquoted(child) for name in fields for child in node.children_by_field_name(name)]


def _unquoted(node: Node) -> str:
    text = (node.text or b"").decode(errors="replace")
    try:
        return " ".join(shlex.split(text))
    except ValueError:  # An open quote, which the shell will refuse too.
        return text


def _add_command(script: Script, words: list[str], depth: int) -> None:
    if not words:
        return
    if depth > MAX_NESTING:
        raise TooDeep
    words = [os.path.basename(words[0]), *words[1:]]
    script.commands.append(words)
    if words[0] in _BEFORE_SUBCOMMAND:
        script.commands.append([words[0], *_operands(words[1:], _BEFORE_SUBCOMMAND[words[0]])])
    for text in _inner_texts(words):
        _add_text(script, text, depth + 1)
    _add_command(script, _wrapped(words), depth + 1)


def _inner_texts(words: list[str]) -> Iterator[str]:
    if words[0] == "eval":
        yield " ".join(words[1:])
    elif words[0] in _SHELLS:
        for at, word in enumerate(words):
            if re.fullmatch(r"-[a-z]*c[a-z]*", word):
                yield from _operands(words[at + 1 :], "-o")[:1]
                return


def _wrapped(words: list[str]) -> list[str]:
    if _PYTHON.fullmatch(words[0]) and "-m" in words:
        return words[words.index("-m") + 1 :]
    if words[0] == "find":
        starts = (at for at, word in enumerate(words) if word in ("-exec", "-execdir"))
        return words[next(starts, len(words)) + 1 :]
    for length in (1, 2):
        if (valued := _WRAPPERS.get(" ".join(words[:length]))) is not None:
            rest = _operands(words[length:], valued)
            return rest[1:] if words[0] == "timeout" else rest
    return []


def _operands(words: list[str], valued: str) -> list[str]:
    """`words` from the first that is no option, option's value or assignment."""
    at = 0
    while at < len(words) and (words[at].startswith(("-", "+")) or _ASSIGNMENT.match(words[at])):
        at += 2 if words[at] in valued.split() else 1
    return words[at:]
