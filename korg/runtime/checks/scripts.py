"""Finds the project's own scripts and makefiles that a check command runs."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_INTERPRETER = re.compile(r"python[\d.]*|(?:ba|da|z)?sh|node|tsx|ruby|perl|source|\.")
# Words that may stand before the program.
_PREAMBLE = re.compile(r"\w+=.*|env|exec|time|timeout|[\d.]+[smh]?|uv|poetry|pipenv|run|npx|if|!")
_FOR_TESTING = re.compile(r"(?<![a-z])(?:run)?(?:test|check)s?(?![a-z])", re.IGNORECASE)


@dataclass
class Scripts:
    files: set[str] = field(default_factory=set)
    # Names under "scripts" in package.json.
    npm: set[str] = field(default_factory=set)


def named_scripts(command: str, read: Callable[[str], bytes | None]) -> Scripts:
    """The Makefile or script that `command` names, and the test scripts that those name in turn.

    A file that is only an argument, as in `ruff check app.py`, is the code under test.
    """
    found = Scripts()
    pending = [(command, "", True)]
    for text, start, direct in pending:
        for folder, words in _commands(text, start):
            for name in _npm_scripts(words) - found.npm:
                found.npm.add(name)
                manifest = read(posixpath.join(folder, "package.json"))
                pending.append((npm_script(manifest, name), folder, False))
            make = words[0] in ("make", "gmake")
            for name in _makefiles(words) if make else _programs(words):
                path = posixpath.normpath(posixpath.join(folder, name))
                wanted = direct or make or _FOR_TESTING.search(posixpath.basename(path))
                if not wanted or path in found.files or path.startswith(("/", "../")):
                    continue
                content = read(path)
                # A missing script is the task's to write. A new makefile would replace the user's.
                if content is not None or make:
                    found.files.add(path)
                    pending.append(((content or b"").decode(errors="replace"), folder, False))
    return found


def _commands(text: str, folder: str) -> Iterator[tuple[str, list[str]]]:
    for part in re.split(r"[;&|()\n]+", text):
        try:
            words = shlex.split(part.strip().lstrip("@-"), comments=True)
        except ValueError:  # The split fell inside quotes.
            words = part.replace("'", " ").replace('"', " ").split()
        while words and _PREAMBLE.fullmatch(words[0]):
            del words[0]
        if words[:1] == ["cd"] and words[1:]:
            inside = posixpath.normpath(posixpath.join(folder, words[1]))
            folder = folder if inside.startswith(("/", "..", "$")) else inside.removeprefix("./")
            folder = "" if folder == "." else folder
        elif words:
            yield folder, words


def _programs(words: list[str]) -> list[str]:
    if not _INTERPRETER.fullmatch(posixpath.basename(words[0])):
        return words[:1] if "/" in words[0] else []
    names = [word for word in words[1:] if not word.startswith("-")][:1]
    if names and "-m" in words[: words.index(names[0], 1)]:
        module = names[0].replace(".", "/")
        return [f"{module}.py", f"{module}/__main__.py"]
    return names


def _makefiles(words: list[str]) -> list[str]:
    options = dict(pairwise(words))
    names = [options["-f"]] if "-f" in options else MAKEFILES
    return [posixpath.join(options.get("-C", ""), name) for name in names]


def _npm_scripts(words: list[str]) -> set[str]:
    if words[0] not in ("npm", "pnpm", "yarn", "bun"):
        return set()
    names = [word for word in words[1:] if word[:1] != "-" and word not in ("run", "run-script")]
    return {when + name for name in names[:1] for when in ("pre", "", "post")}


def npm_script(manifest: str | bytes | None, name: str) -> str:
    """The script of this name in a package.json, or "" if it has none."""
    try:
        script = json.loads(manifest or b"")["scripts"][name]
    except (ValueError, KeyError, TypeError):
        return ""
    return script if isinstance(script, str) else ""
