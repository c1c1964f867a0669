"""Works out a file's new text from code that a model sent, which may be only a part of it."""

import re
import textwrap

from korg.runtime.loop import splice_python
from korg.runtime.loop.folder import split_lines
from korg.runtime.loop.source import DEFINITION, definitions, has_conflict, keeping, language_of

_ELISION = re.compile(
    r"^\s*(?:\.\.\.\s*$|(?:#|//|/\*|<!--)\s*(?:\.\.\.|…"
    r"|.*\b(?:rest of|unchanged|remains? the same|existing code|same as before)\b))",
    re.IGNORECASE,
)
_REMOVAL = re.compile(r"\b(?:remove|delete|drop|rename)\b([^,;\n]{0,60})", re.IGNORECASE)


def merged(path: str, old: str, code: str, task: str) -> str | None:
    """The file's new text, or None if `code` is a fragment that has no clear place in it.

    A definition that `code` leaves out stays, unless the task asks to remove or rename it.
    """
    removable = set(re.findall(r"\w+", " ".join(_REMOVAL.findall(task))))
    if not code.strip():
        return None
    if has_conflict(old):
        # A fragment would leave it open which side the rest of the file is to take.
        sides = (keeping(old, "ours"), keeping(old, "theirs"))
        whole = any(_is_whole(side, code, set()) and not _elides(side, code) for side in sides)
        return code if whole else None
    if language_of(path) == "python" and splice_python.has_definitions(old):
        new = splice_python.merged(old, textwrap.dedent(code), removable)
    elif _is_whole(old, code, removable):
        new = code
    else:
        new = _with_blocks_replaced(old, code)
    return None if new is None or _elides(old, new) else new


def _filled(text: str) -> list[str]:
    return [line.strip() for line in split_lines(text) if line.strip()]


def _elides(old: str, new: str) -> bool:
    added = set(_filled(new)) - set(_filled(old))
    return len(_filled(new)) <= len(_filled(old)) and any(map(_ELISION.match, added))


def _is_whole(old: str, code: str, removable: set[str]) -> bool:
    missing = definitions(old) - definitions(code)
    if missing:
        return missing <= removable
    was, now = _filled(old), _filled(code)
    if len(now) >= len(was):
        return True
    # Shorter code is the whole file only if it reaches both of the file's ends.
    return 2 * len(now) > len(was) and (now[0], now[-1]) == (was[0], was[-1])


def _with_blocks_replaced(old: str, code: str) -> str | None:
    """For languages with braces: `code` must be whole definitions that `old` has once each."""
    rest = textwrap.dedent(code)
    while rest := rest.lstrip("\n"):
        header = DEFINITION.search(rest)
        if not header or not set(_filled(rest[: header.start()])) <= set(_filled(old)):
            return old if set(_filled(rest)) <= set(_filled(old)) and rest != code else None
        places = [found for found in DEFINITION.finditer(old) if found["name"] == header["name"]]
        if len(places) != 1:
            return None
        was, now = _braced(old, places[0]), _braced(rest, header)
        if not was or not now or definitions(was) - definitions(now):
            return None
        block = textwrap.indent(textwrap.dedent(now), places[0]["indent"])
        old = old[: places[0].start()] + block + old[places[0].start() + len(was) :]
        rest = rest[header.start() + len(now) :]
    return old


def _braced(text: str, header: re.Match[str]) -> str | None:
    """The definition at `header`, up to the brace that closes it at the same indentation."""
    lines = split_lines(text[header.start() :])
    for number, line in enumerate(lines, 1):
        inside = not line.strip() or line.removeprefix(header["indent"])[0] in " \t){"
        if number > 1 and inside:
            continue
        block = "".join(lines[:number])
        if line.rstrip().endswith(("}", "};")) and block.count("{") == block.count("}"):
            return block.rstrip("\n") if number == 1 or line.strip()[0] == "}" else None
        if number > 1:
            return None
    return None
