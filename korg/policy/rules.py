"""Decides which paths may be read and written, and allows, denies or asks about commands.

These are guard rails: a pattern follows no link, and a command's text does not show all it does.
"""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct

from korg.home import korg_home, user_config_dir
from korg.patterns import lazy_regex
from korg.policy.powershell import as_bash
from korg.policy.removals import Removals
from korg.policy.shell import LONGEST_PATH, PRINTERS, Script, TooDeep, TooSlow, read_script
from korg.settings import ACCEPT_FLAG, SETTINGS_FILE, Policy
from korg.spelling import folded, real_path
from korg.workspace.ignore import parse_patterns

ASKED_BY_DEFAULT = (
    *("sudo", "doas", "su", "git push"),
    *(f"{tool} publish" for tool in ("npm", "pnpm", "yarn", "cargo", "uv", "poetry", "hatch")),
    *("twine upload", "gem push", "docker push"),
    *("korg seal key --accept*", "korg-seal key --accept*"),
    *(f"korg {command}" for command in ("rewind", "forget", "gc", "projects", "setup")),
)
# The word after one of these is a pattern, as in `grep -r --exclude-dir .git`.
_FILTER = lazy_regex(r"--(?:exclude|ignore|glob)[\w-]*|-i?(?:path|name)")
_STRING_LITERAL = lazy_regex(r"""['"]([^'"\s]+)['"]""")
_KORG_COMMANDS = ("rewind", "redo", "forget", "gc", "projects")
_SETUP_FLAGS = ("--remove", ACCEPT_FLAG)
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


class _Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = parse_patterns(_encoded(folded("\n".join(patterns))))

    def cover(self, names: list[str], is_folder: bool) -> bool:
        """Whether the path or a folder above it matches. As in git, no `!` undoes the latter."""
        return any(
            self._patterns.verdict(_encoded("/".join(names[:end])), is_folder or end < len(names))
            for end in range(1, len(names) + 1)
        )


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class Ruling(Struct, frozen=True):
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""


class Rules:
    """Decides on paths and commands. A relative path starts at the project's folder, `root`."""

    # First in the list, so that the user's `!.env.example` can take a file out again.
    _private: tuple[str, ...] = (".env*",)
    _hides_git = True

    def __init__(self, policy: Policy, root: Path | None = None) -> None:
        self._root = f"{real_path(root)}/" if root else None
        self._folded_root = folded(self._root or "")
        self._korgs_own = tuple(
            folded(f"{path.resolve()}/") for path in (korg_home(), user_config_dir())
        )
        self._unreadable = _Patterns(map(self.anchored, [*self._private, *policy.deny_read]))
        self._unwritable = _Patterns(map(self.anchored, policy.deny_write))
        self._deny, self._ask = policy.deny_commands, policy.ask_commands
        self.network = policy.network
        self._wary = not policy.allow_unsafe_commands

    def against_reading(self, path: str) -> str | None:
        """Why `path` may not be read, or None. A folder's path ends in a slash."""
        if self._is_korgs_own(path):
            return f"{path} is part of korg's own store or settings."
        names = self._names(path)
        if self._hides_git and ".git" in names:
            return f"{path} is git's own data."
        if self._unreadable.cover(names, path.endswith("/")):
            return f"The policy keeps {path} private."
        return None

    def against_writing(self, path: str) -> str | None:
        """Why `path` may not be changed, or None. What cannot be read cannot be written."""
        if reason := self.against_reading(path):
            return reason
        names = self._names(path)
        if SETTINGS_FILE in names:
            return f"{path} holds korg's settings, which only the user changes."
        if self._unwritable.cover(names, path.endswith("/")):
            return f"The policy does not let {path} be changed."
        return None

    def anchored(self, pattern: str) -> str:
        """Rewrites `./a`, `~/a` and a full path, which git would never match, as the user meant."""
        if pattern.startswith("~/"):
            pattern = os.path.expanduser(pattern)
        for start in filter(None, ("./", self._root)):
            if folded(pattern).startswith(folded(start)):
                return "/" + pattern.split("/", start.count("/"))[-1]
        return pattern

    def _whole(self, path: str) -> str:
        """Folded, as some file systems ignore case and Unicode form."""
        return folded(os.path.normpath(os.path.join(self._root or "", path))) + "/"

    def _is_korgs_own(self, path: str) -> bool:
        whole = self._whole(path)
        # A worktree may lie in korg's store, and its files are still the project's.
        root = self._folded_root if whole.startswith(self._folded_root) else ""
        return any(whole.startswith(own) and not root.startswith(own) for own in self._korgs_own)

    def _names(self, path: str) -> list[str]:
        relative = self._whole(path).removeprefix(self._folded_root)
        return [name for name in relative.split("/") if name not in ("", ".")]

    @property
    def not_allowed(self) -> tuple[str, ...]:
        """The patterns of the commands that are denied or asked about."""
        return self._deny + self._ask

    def command(self, text: str, folder: str = "", *, powershell: bool = False) -> Ruling:
        """The strictest ruling on any of the commands in `text`, run in `folder` or the root."""
        try:
            return self._ruling(read_script(as_bash(text) if powershell else text), folder)
        except TooDeep:
            return Ruling("deny", "The command is nested too deeply to hold it to the policy.")
        except TooSlow:
            return Ruling("ask", "The command is too intricate to hold it to the policy in time.")

    def _ruling(self, script: Script, folder: str) -> Ruling:
        if pattern := _first_match(self._deny, script):
            return Ruling("deny", f"The policy denies `{pattern}`.")
        for path in dict.fromkeys(filter(None, _named_paths(script))):
            script.keep_time()
            if len(path) > LONGEST_PATH:
                continue
            if reason := self.against_reading(os.path.join(folder, _expanded(path))):
                return Ruling("deny", reason)
        if asked := _first_match(self._ask, script) or (self._wary and self._unsafe(script)):
            return Ruling("ask", f"The policy asks before `{asked}`.")
        if self._wary and (lost := self._removed(script, folder)):
            return Ruling("ask", f"The policy asks before a command that removes {lost}.")
        return Ruling("allow")

    def _removed(self, script: Script, folder: str) -> str | None:
        """Which of the folders that korg guards the script would delete, empty or move away."""
        home, store = os.path.expanduser("~"), str(korg_home())
        guarded = dict.fromkeys((home, str(real_path(home))), "your home folder")
        # Without a project, a relative path leads to no known place.
        root = os.path.normpath(self._root or "/\0")
        guarded |= {root: "the project", store: "korg's store"}
        start = os.path.normpath(os.path.join(root, folder))
        return Removals(guarded, root, store, start).first(script)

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
        if words[0] in PRINTERS:
            continue
        for before, word in pairwise(words):
            option, _, value = word.partition("=")
            if _FILTER.fullmatch(before) or _FILTER.fullmatch(option):
                continue
            yield from _STRING_LITERAL.findall(word)
            if "\n" not in word:
                # Also the path in `--file=PATH`, `@PATH` and `HEAD:PATH`.
                yield from (word, value, word.lstrip("@"), word.partition(":")[2])


def path_named(
    command: str, root: Path, paths: Collection[str], folders: Container[str] | None
) -> str | None:
    """One of `paths` that `command`, run in `root`, names or reaches into.

    Unless `folders` is None, it also counts to match one with a glob, or to name one of `folders`
    that holds it.
    """
    try:
        words = set(filter(None, _named_paths(read_script(command))))
    except (TooDeep, TooSlow):  # `Rules.command` has ruled on that.
        return None
    for word in sorted(word for word in words if len(word) <= LONGEST_PATH):
        name = os.path.relpath(os.path.join(root, _expanded(word)), root)
        is_glob = folders is not None and not set("*?[").isdisjoint(name)
        for path in paths:
            if f"{name}/".startswith(f"{path}/"):
                return name
            if folders is not None and path.startswith(f"{name}/") and name in folders:
                return path
            if is_glob and path.count("/") == name.count("/") and fnmatchcase(path, name):
                return path
    return None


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
    if program in ("korg", "korg-seal") and "key" in words and "--accept" in " ".join(rest):
        return "korg seal key --accept"
    if program == "korg" and first == "setup":
        return next((f"korg setup {word}" for word in rest if word in _SETUP_FLAGS), None)
    if program == "git" and first in _DESTROYING:
        return _destroying_git(first, rest)
    if program == "rm" and any(map(_is_git_data, words[1:])):
        return "rm .git"
    return None


def _destroying_git(command: str, words: list[str]) -> str | None:
    arguments = [each for word in words for each in _unbundled(word)]
    if "-n" in arguments:
        return None
    given = set(arguments)
    if command == "branch" and given & {"-d", "--delete"} and given & {"-f", "--force"}:
        arguments.append("-D")
    signs = _DESTROYING[command]
    if signs is None:
        return f"git {command}"
    found = (word for word in arguments if any(fnmatchcase(word, sign) for sign in signs))
    return next((f"git {command} {word}" for word in found), None)


def _unbundled(word: str) -> list[str]:
    """Splits bundled options: `-fdx` is `-f -d -x`."""
    is_bundle = word[:1] == "-" and word[1:].isalpha()
    return [f"-{letter}" for letter in word[1:]] if is_bundle else [word]


def _is_git_data(path: str) -> bool:
    """Whether the path is in `.git` and is no lock file, whose removal destroys nothing."""
    return ".git" in os.path.normpath(path).split("/") and not path.endswith(".lock")
