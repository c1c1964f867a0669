"""The policy for the user's own agent. By default it guards only what korg cannot restore."""

import os
from fnmatch import fnmatchcase

from korg.policy.rules import Rules
from korg.policy.shell import Script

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


class HookedRules(Rules):
    """The user's agent reads `.env` and `.git` and pushes all day, under its own permissions."""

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
    """`-fdx` is `-f -d -x`."""
    return (
        [f"-{letter}" for letter in word[1:]] if word[:1] == "-" and word[1:].isalpha() else [word]
    )


def _is_git_data(path: str) -> bool:
    """Removing a stale lock destroys nothing."""
    return ".git" in os.path.normpath(path).split("/") and not path.endswith(".lock")
