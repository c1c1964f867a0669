"""Rulings on commands. They are guard rails: a command's text does not show all that it does."""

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
