"""The part of the shell's language that the WASM sandbox has, as no real shell runs in it."""

import glob
import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_FEATURES = {
    "pipeline": "a pipe",
    "&": "a background job",
    "command_substitution": "a command substitution",
    "file_redirect": "a redirection to or from a file",
}
_SILENCED = {">/dev/null": {1}, "1>/dev/null": {1}, "2>/dev/null": {2}, "&>/dev/null": {1, 2}}
_VARIABLE = r"\$(?P<name>[A-Za-z_]\w*|\?)|\$\{(?P<braced>\w+)(?::-(?P<default>[\w./ -]*))?\}"
_PIECE = re.compile(
    rf"""'(?P<raw>[^']*)'|"(?P<quoted>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)|{_VARIABLE}|(?P<plain>.)""",
    re.DOTALL,
)
_IN_QUOTES = re.compile(rf"""\\(?P<escaped>[$`"\\\n])|{_VARIABLE}|`|\$[({{\d@*#!$]""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SHELLS = ("sh", "bash", "/bin/sh", "/bin/bash")


class Unavailable(Exception):
    """The sandbox cannot run the command. The message is a clause that says why."""


class Call(NamedTuple):
    words: list[str]
    variables: dict[str, str]
    input: str = ""
    # The output descriptors that go nowhere.
    silenced: frozenset[int] = frozenset()


class System(Protocol):
    """Where a shell's programs run."""

    def run(self, call: Call) -> int: ...
    def enter(self, folder: str, variables: dict[str, str]) -> bool: ...
    def matches(self, pattern: str, variables: dict[str, str]) -> list[str]: ...


class _Exit(Exception):
    pass


class Shell:
    """Runs lists of simple commands, with variables, globs and here-documents."""

    def __init__(self, system: System, variables: dict[str, str]) -> None:
        self._system, self._exported = system, dict(variables)
        self._local = {"?": "0"}

    def run(self, command: str) -> int:
        tree = Parser(Language(tree_sitter_bash.language())).parse(command.encode(errors="replace"))
        if tree.root_node.has_error:
            raise Unavailable("it is not a shell command that korg can read")
        if tree.root_node.descendant_count > 1500:
            raise Unavailable("it is too long")
        # Whole statements are refused before any of them runs.
        steps = list(_steps(tree.root_node, ";", []))
        try:
            for joint, node, redirects in steps:
                if joint == ";" or (joint == "&&") == (self._local["?"] == "0"):
                    self._local["?"] = str(self._simple(node, redirects))
        except _Exit as end:
            return int(end.args[0]) & 255
        return int(self._local["?"])

    def _simple(self, node: Node, redirects: list[Node]) -> int:
        assigned: dict[str, str] = {}
        words: list[str] = []
        for part in [node] if node.type == "variable_assignment" else node.children:
            if part.type == "variable_assignment" and _ASSIGNMENT.match(text := _text(part)):
                name, _, value = text.partition("=")
                assigned[name] = "".join(self._expanded(value, whole=True))
            else:
                words += self._expanded(_text(part))
        if words == ["export"] or not words:
            for name, value in assigned.items():
                (self._exported if words or name in self._exported else self._local)[name] = value
            return 0
        call = Call(words, self._exported | assigned)
        for redirect in redirects:
            call = self._redirected(call, redirect)
        return self._call(call)

    def _call(self, call: Call) -> int:
        match call.words:
            case ["true" | ":", *_]:
                return 0
            case ["false"]:
                return 1
            case ["exit"]:
                raise _Exit(self._local["?"])
            case ["exit", code] if code.isdecimal():
                raise _Exit(code)
            case ["echo", *words] if not (words and re.fullmatch("-[neE]+", words[0])):
                return _say(call, " ".join(words))
            case ["pwd"]:
                return _say(call, self._exported["PWD"])
            case ["cd", folder]:
                if self._system.enter(folder, self._exported):
                    return 0
                return _say(call, f"cd: {folder}: No such file or directory") + 1
            case ["source" | ".", script] if script.endswith("/bin/activate"):
                self._exported["VIRTUAL_ENV"] = script.removesuffix("/bin/activate")
                return 0
            case ["env", setting, *words] if _ASSIGNMENT.match(setting):
                name, _, value = setting.partition("=")
                return self._call(Call(["env", *words], call.variables | {name: value}, *call[2:]))
            case ["env", _, *_]:
                return self._call(call._replace(words=call.words[1:]))
            case ["uv" | "poetry" | "pipenv", "run", _, *_]:
                return self._call(call._replace(words=call.words[2:]))
            case [shell, "-c", command] if shell in _SHELLS:
                return Shell(self._system, call.variables).run(command)
        return self._system.run(call)

    def _redirected(self, call: Call, redirect: Node) -> Call:
        if redirect.type == "heredoc_redirect":
            _, start, body, _ = map(_text, redirect.children)
            if start.isidentifier() and re.search(r"[$`\\]", body):
                raise Unavailable("it expands a here-document; quote its first word")
            # The tree leaves out the first line's indentation.
            return call._replace(input=_text(redirect).partition("\n")[2].rpartition("\n")[0])
        text = _text(redirect).replace(" ", "")
        silenced = _SILENCED.get(text, {2} if text == "2>&1" and 1 in call.silenced else set())
        return call._replace(silenced=call.silenced | silenced)

    def _expanded(self, word: str, *, whole: bool = False) -> list[str]:
        """The words that `word` stands for. If it stays `whole`, it is neither split nor a glob."""
        text = pattern = ""
        for piece in _PIECE.finditer(word):
            if plain := piece["plain"]:
                is_list = plain == "{" and re.search(r"\{.*(,|\.\.).*\}", word)
                if plain in "$`(" or is_list or (plain == "~" and not text):
                    raise Unavailable(f"it uses the shell's expansion in {word}")
                text, pattern = text + plain, pattern + plain
                continue
            if piece["name"] or piece["braced"]:
                value = self._value(piece)
                if not whole and piece[0] == word:
                    return value.split()
            elif piece["quoted"]:
                value = _IN_QUOTES.sub(self._value, piece["quoted"])
            else:
                value = piece["raw"] or (piece["escaped"] or "").strip("\n")
            text, pattern = text + value, pattern + glob.escape(value)
        is_glob = not whole and pattern != glob.escape(text)
        return (is_glob and self._system.matches(pattern, self._exported)) or [text]

    def _value(self, found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"].strip("\n")
        if not (name := found["name"] or found["braced"]):
            raise Unavailable(f"it uses the shell's expansion {found[0]}")
        return (self._local | self._exported).get(name) or found["default"] or ""


def is_python(program: str) -> bool:
    return bool(re.fullmatch(r"(?:.*/)?python[\d.]*", program))


def _steps(node: Node, joint: str, redirects: list[Node]) -> Iterator[tuple[str, Node, list[Node]]]:
    """Each simple command, after the operator that joins it to the one before."""
    match node.type:
        case "program":
            for child in node.children:
                yield from _steps(child, ";", [])
        case "list":
            left, operator, right = (each for each in node.children if each.type != "comment")
            yield from _steps(left, joint, [])
            yield from _steps(right, operator.type, redirects)
        case "redirected_statement":
            body, *added = node.children
            for each in added:
                is_plain = [part.type for part in each.children[::2]] == ["<<", "heredoc_body"]
                known = (*_SILENCED, "2>&1", ">&2", "1>&2", "</dev/null")
                if not (is_plain or _text(each).replace(" ", "") in known):
                    raise _unknown(each)
            yield from _steps(body, joint, [*added, *redirects])
        case "command" | "variable_assignment" | "variable_assignments" | "declaration_command":
            if inner := next((each for each in node.children if "redirect" in each.type), None):
                raise _unknown(inner)
            yield joint, node, redirects
        case ";" | "comment":
            pass
        case _:
            raise _unknown(node)


def _unknown(node: Node) -> Unavailable:
    feature = _FEATURES.get(node.type, f"the shell's {node.type.replace('_', ' ')}")
    return Unavailable(f"it uses {feature}")


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _say(call: Call, text: str) -> int:
    if 1 not in call.silenced:
        print(text, flush=True)
    return 0
