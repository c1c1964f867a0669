"""Finds the simple commands in a line of shell, as far as its text shows them."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator
from itertools import dropwhile, pairwise

import tree_sitter_bash
from msgspec import Struct, field
from tree_sitter import Language, Node, Parser

from korg.patterns import lazy_regex
from korg.policy.powershell import as_bash

MAX_NESTING = 16
# Of processor time. A client waits a minute for a hook, and then runs the command.
MAX_SECONDS = 5.0
LONGEST_PATH = 4096

# Marks in a script's flow: a subshell begins, it ends, and a statement ends.
ENTER, LEAVE, NEXT = ["("], [")"], [";"]
# The first word of an assignment in the flow. The name and the values follow. No program has it.
ASSIGN = "/="

# Their arguments are text, as in `echo .env >> .gitignore`.
PRINTERS = ("echo", "printf")

_BASH = Language(tree_sitter_bash.language())
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_RUNS_TEXT = frozenset({*_SHELLS, "eval", "source", "."})
_POWERSHELLS = ("pwsh", "powershell", "cmd")
# Programs that run the command which follows, each with its options that take a value.
_WRAPPERS = {
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group --chdir",
    "doas": "-u -C",
    "env": "-u -C --unset --chdir",
    "timeout": "-k -s --kill-after --signal",
    "xargs": "-a -d -E -I -L -n -P -s",
    "nice": "-n",
    "ionice": "-c -n",
    "time": "-f -o",
    "exec": "-a",
    "stdbuf": "-i -o -e",
    "npx": "-p --package",
    "uvx": "--from --with -p --python",
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox"), ""),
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
_ASSIGNMENT = lazy_regex(r"\w+=")
_PYTHON = lazy_regex(r"python[\d.]*")
_QUOTED = lazy_regex(r"""\$?'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\\n|\\(.)""", re.DOTALL)
_ESCAPED = lazy_regex(r'\\(?:\n|([$`"\\]))')
_HEREDOC = lazy_regex(r"""(?<!<)<<-? *['"\\]?([\w.-]+)['"]?""")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution", "command")
_BLOCKS = ("program", "subshell", "compound_statement", "do_group", "if_statement")
_CHUNK_BYTES = 4096


class TooDeep(Exception):
    """Commands are wrapped in more than `MAX_NESTING` others."""


class TooSlow(Exception):
    """Reading the script has taken more than `MAX_SECONDS`."""


class Script(Struct):
    # Each command's words, as written and again with each wrapper taken off.
    commands: list[list[str]] = field(default_factory=list)
    # The files that redirections and assignments name.
    files: list[str] = field(default_factory=list)
    # The commands in the order in which they run, with the assignments and marks between them.
    flow: list[list[str]] = field(default_factory=list)
    began: float = field(default_factory=time.thread_time)

    def is_late(self) -> bool:
        return time.thread_time() - self.began > MAX_SECONDS

    def keep_time(self) -> None:
        if self.is_late():
            raise TooSlow


def read_script(text: str) -> Script:
    script = Script()
    _add_text(script, text, 0)
    return script


def _add_text(script: Script, text: str, depth: int) -> None:
    data = text.encode(errors="replace")

    def read(at: int, _: object) -> bytes:
        # Some texts take the parser quadratic time. An early end of the input stops it.
        return b"" if script.is_late() else data[at : at + _CHUNK_BYTES]

    def words(node: Node, *fields: str) -> list[str]:
        children = (child for name in fields for child in node.children_by_field_name(name))
        return [_unquoted(text_of(child)) for child in children]

    def text_of(node: Node) -> str:
        return data[node.start_byte : node.end_byte].decode(errors="replace")

    def inputs(redirects: list[Node]) -> Iterator[str]:
        for each in redirects:
            if each.type == "herestring_redirect":
                yield _unquoted(text_of(each.children[-1]))
            yield from (text_of(child) for child in each.children if child.type == "heredoc_body")

    root = Parser(_BASH).parse(read).root_node
    # The grammar loses what follows `<<END;`, so such a text is also read without its heredocs.
    if root.has_error and (bare := _without_heredocs(text)) != text:
        _add_subshell(script, bare, depth + 1)
    # Each node comes with the redirections that the grammar hangs on a statement around it.
    todo: list[tuple[Node, list[Node]] | list[str]] = [(root, [])]
    # What commands print as the text shows it, by where they start. `fed` has the shells that
    # may get some of it, each with the start of its pipeline.
    printed: list[tuple[int, str]] = []
    fed: dict[int, int] = {}
    # Where the latest command ends that runs what its own substitutions print.
    runs_until = 0
    while todo:
        script.keep_time()
        if isinstance(item := todo.pop(), list):
            script.flow.append(item)
            continue
        node, outer = item
        redirects = node.children_by_field_name("redirect") + outer
        if node.type == "command":
            # The grammar counts `push` in `git >log push` as the redirection's.
            stray = [word for each in outer for word in words(each, "destination")[1:]]
            known = len(script.commands)
            _add_command(script, words(node, "name", "argument") + stray, depth)
            [last] = script.commands[known:][-1:] or [[""]]
            texts = [*inputs(redirects), *_printed(last)]
            if last[0] in _SHELLS and node.start_byte in fed:
                while printed and printed[-1][0] >= fed[node.start_byte]:
                    texts.insert(0, printed.pop()[1])
            if texts and (last[0] in _SHELLS or node.start_byte < runs_until):
                _add_subshell(script, "\n".join(texts), depth + 1)
            elif texts:
                printed.append((node.start_byte, "\n".join(texts)))
            if not _RUNS_TEXT.isdisjoint(each[0] for each in script.commands[known:]):
                runs_until = max(runs_until, node.end_byte)
        elif node.type == "pipeline":
            # After a heredoc, the grammar leaves the first command outside the pipeline.
            is_rest = printed and node.children[0].type == "|"
            start = printed[-1][0] if is_rest else fed.get(node.start_byte, node.start_byte)
            fed |= {child.start_byte: start for child in node.named_children}
        elif node.type == "file_redirect":
            script.files += words(node, "destination")
        elif node.type in ("variable_assignment", "for_statement"):
            script.files += (values := words(node, "value"))
            script.flow.append([ASSIGN, "".join(words(node, "name", "variable")), *values])
        if node.type in _SUBSHELLS:
            script.flow.append(ENTER)
            todo.append(LEAVE)
        children = node.named_children
        # Redirections belong to the last command of the statement.
        heir = children[:1] if node.type == "redirected_statement" else children[-1:]
        inherits = node.type in ("redirected_statement", "list", "pipeline")
        for child in reversed(children):
            if node.type in _BLOCKS:
                todo.append(NEXT)
            todo.append((child, redirects if inherits and child is heir[0] else []))


def _printed(words: list[str]) -> list[str]:
    if words[0] not in PRINTERS:
        return []
    between = " " if words[0] == "echo" else "\n"
    return [between.join(dropwhile(lambda word: word[:1] == "-", words[1:])).replace("\\n", "\n")]


def _without_heredocs(text: str) -> str:
    kept: list[str] = []
    ends: deque[str] = deque()
    for line in text.split("\n"):
        if not ends:
            ends += _HEREDOC.findall(line)
            kept.append(_HEREDOC.sub("", line))
        elif line.strip() == ends[0]:
            ends.popleft()
    return "\n".join(kept)


def _add_subshell(script: Script, text: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise TooDeep
    script.flow.append(ENTER)
    _add_text(script, text, depth)
    script.flow.append(LEAVE)


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda it: it[1] or it[3] or _ESCAPED.sub(r"\1", it[2] or ""), word)


def _add_command(script: Script, words: list[str], depth: int) -> None:
    if not words:
        return
    if depth > MAX_NESTING:
        raise TooDeep
    words = [os.path.basename(words[0]), *words[1:]]
    script.commands.append(words)
    script.flow.append(words)
    if words[0] in _BEFORE_SUBCOMMAND:
        script.commands.append([words[0], *_operands(words[1:], _BEFORE_SUBCOMMAND[words[0]])])
    if words[0] == "eval":
        _add_text(script, " ".join(words[1:]), depth + 1)
    for text in _inner_texts(words):
        _add_subshell(script, text, depth + 1)
    inner = wrapped(words)
    folders = _chdirs(words[: len(words) - len(inner)]) if words[0] in ("env", "sudo") else []
    script.flow += [ENTER, ["cd", *folders]] if folders else []
    _add_command(script, inner, depth + 1)
    script.flow += [LEAVE] if folders else []


def _chdirs(options: list[str]) -> list[str]:
    words = [part for word in options for part in word.split("=", 1)]
    return [word for before, word in pairwise(words) if before in ("-C", "-D", "--chdir")]


def _inner_texts(words: list[str]) -> Iterator[str]:
    for at, word in enumerate(words if words[0] in (*_SHELLS, "su", *_POWERSHELLS) else ()):
        if words[0] in _POWERSHELLS:
            if word.lower() in ("-c", "-command", "/c"):
                yield as_bash(" ".join(words[at + 1 :]))
                return
        elif re.fullmatch(r"-[abd-z]*c[a-z]*", word):
            yield from _operands(words[at + 1 :], "-o")[:1]
            return


def wrapped(words: list[str]) -> list[str]:
    """The command that `words` runs in its turn, if it is a prefix such as `sudo`."""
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
