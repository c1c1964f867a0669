"""Allows, denies or asks about commands. These are guard rails: text does not show all they do."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Literal

from korg.home import korg_home
from korg.policy.paths import PathRules
from korg.policy.shell import Script, TooDeep, read_script
from korg.settings import Policy

MAX_COMMAND_CHARACTERS = 131_072

ASKED_BY_DEFAULT = (
    *("sudo", "doas", "su", "git push"),
    *(f"{tool} publish" for tool in ("npm", "pnpm", "yarn", "cargo", "uv", "poetry", "hatch")),
    *("twine upload", "gem push", "docker push"),
    *(f"korg {command}" for command in ("rewind", "forget", "gc", "projects")),
)

# Their arguments are text, as in `echo .env >> .gitignore`.
_PRINTERS = ("echo", "printf")
# The word after one of these is a pattern, as in `grep -r --exclude-dir .git`.
_FILTER = re.compile(r"--(?:exclude|ignore|glob)[\w-]*|-i?(?:path|name)")
_STRING_LITERAL = re.compile(r"""['"]([^'"\s]+)['"]""")
_KORG_COMMANDS = ("rewind", "redo", "forget", "gc", "projects")

# Each git command with the arguments that make it destroy something. None: it always does.
_DESTROYING = {
    "clean": ("-x", "-X"),
    "stash": ("drop", "clear"),
    "branch": ("-D",),
    "reflog": ("expire", "delete"),
    "gc": ("--prune", "--prune=*"),
    "push": ("--force*", "-f", "--mirror", "--delete", "-d", "+?*", ":?*"),
    "update-ref": ("-d",),
    "prune": None,
    "filter-branch": None,
    "filter-repo": None,
}


@dataclass(frozen=True)
class Ruling:
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""


class Rules(PathRules):
    def __init__(self, policy: Policy, root: Path | None = None) -> None:
        super().__init__(policy, root)
        self._deny = policy.deny_commands
        self._ask = policy.ask_commands
        self._wary = not policy.allow_unsafe_commands

    @property
    def not_allowed(self) -> tuple[str, ...]:
        """The patterns of the commands that are denied or asked about."""
        return self._deny + self._ask

    def command(self, text: str, folder: str = "") -> Ruling:
        """The strictest ruling on any of the commands in `text`, run in `folder` or the root."""
        if len(text) > MAX_COMMAND_CHARACTERS:
            return Ruling("deny", f"The command is over {MAX_COMMAND_CHARACTERS:,} characters.")
        try:
            script = read_script(text)
        except TooDeep:
            return Ruling("deny", "The command is nested too deeply to hold it to the policy.")
        if pattern := _first_match(self._deny, script):
            return Ruling("deny", f"The policy denies `{pattern}`.")
        for path in dict.fromkeys(filter(None, _named_paths(script))):
            if reason := self.against_reading(os.path.join(folder, _expanded(path))):
                return Ruling("deny", reason)
        if asked := _first_match(self._ask, script) or (self._wary and self._unsafe(script)):
            return Ruling("ask", f"The policy asks before `{asked}`.")
        return Ruling("allow")

    def _unsafe(self, script: Script) -> str | None:
        """What `script` does that korg asks about by default."""
        return _first_match(ASKED_BY_DEFAULT, script)


def _first_match(patterns: tuple[str, ...], script: Script) -> str | None:
    for pattern in patterns:
        program, *globs = pattern.split()
        globs.insert(0, os.path.basename(program))
        for words in script.commands:
            if len(words) >= len(globs) and all(map(fnmatchcase, words, globs)):
                return pattern
    return None


def _named_paths(script: Script) -> Iterator[str]:
    yield from script.files
    for words in script.commands:
        if words[0] in _PRINTERS:
            continue
        for before, word in pairwise(words):
            option, _, value = word.partition("=")
            if _FILTER.fullmatch(before) or _FILTER.fullmatch(option):
                continue
            yield from _STRING_LITERAL.findall(word)
            if "\n" not in word:
                # Also the path in `--file=PATH`, `@PATH` and `HEAD:PATH`.
                yield from (word, value, word.lstrip("@"), word.partition(":")[2])


def _expanded(path: str) -> str:
    path = re.sub(r"^\$\{?HOME\b\}?", "~", path)
    path = re.sub(r"^\$\{?KORG_HOME\b\}?", lambda _: str(korg_home()), path)
    return os.path.expanduser("~") + path[1:] if path.startswith("~/") else path


class HookedRules(Rules):
    """The policy for the user's own agent. By default it guards only what korg cannot restore.

    That agent reads `.env` and `.git` and pushes all day, under its own permissions.
    """

    _private = ()
    _hides_git = False

    def _unsafe(self, script: Script) -> str | None:
        return next(filter(None, map(_unsafe_command, script.commands)), None)


def _unsafe_command(words: list[str]) -> str | None:
    if len(words) < 2 or {"--help", "--dry-run"} & set(words):
        return None
    program, first, *rest = words
    if program == "korg" and first in _KORG_COMMANDS:
        return f"korg {first}"
    if program == "korg" and first == "setup" and "--remove" in rest:
        return "korg setup --remove"
    if program == "git" and first in _DESTROYING:
        return _destroying_git(first, rest)
    if program == "rm" and any(map(_is_git_data, words[1:])):
        return "rm .git"
    return None


def _destroying_git(command: str, words: list[str]) -> str | None:
    arguments = [each for word in words for each in _unbundled(word)]
    if "-n" in arguments:
        return None
    if (
        command == "branch"
        and {"-d", "--delete"} & {*arguments}
        and {"-f", "--force"} & {*arguments}
    ):
        arguments.append("-D")
    signs = _DESTROYING[command]
    if signs is None:
        return f"git {command}"
    found = (word for word in arguments if any(fnmatchcase(word, sign) for sign in signs))
    return next((f"git {command} {word}" for word in found), None)


def _unbundled(word: str) -> list[str]:
    """Splits bundled options: `-fdx` is `-f -d -x`."""
    return (
        [f"-{letter}" for letter in word[1:]] if word[:1] == "-" and word[1:].isalpha() else [word]
    )


def _is_git_data(path: str) -> bool:
    """Whether the path is in `.git` and is no lock file, whose removal destroys nothing."""
    return ".git" in os.path.normpath(path).split("/") and not path.endswith(".lock")
