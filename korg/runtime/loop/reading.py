"""The tools that look at files. Each result is bounded."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import re2

from korg.runtime.loop.folder import Rejected, ToolFolder, split_lines
from korg.runtime.loop.persona import say
from korg.runtime.protocol.session import Outcome
from korg.text import printable

MAX_READ = 24_000
MAX_ENTRIES = 200
MAX_MATCHES = 50
MAX_MATCH_WIDTH = 200
MAX_PATTERN = 1000


def read_file(folder: ToolFolder, path: str, start: int = 1, end: int | None = None) -> Outcome:
    """The first `length` characters of the output are the file's; a note may follow."""
    file = folder.read(path)
    lines = split_lines(file.text)
    start = max(start, 1)
    wanted = "".join(lines[start - 1 : end if end and end > 0 else None])
    if lines and not wanted:
        raise Rejected(say("bad_range", path=path, lines=len(lines)))
    text = wanted if len(wanted) <= MAX_READ else wanted[: wanted.rfind("\n", 0, MAX_READ) + 1]
    span = {"start": start, "end": start - 1 + len(split_lines(text)), "lines": len(lines)}
    output = text
    if wanted and not text:
        output = wanted[:MAX_READ] + "\n" + say("long_line", **span)
    elif text != file.text:
        output = text.removesuffix("\n") + "\n" + say("more_lines", **span)
    return Outcome(True, {"output": output, "length": len(text)} | span)


def list_files(folder: ToolFolder, path: str = ".") -> Outcome:
    files = folder.under(path)
    if not files:
        raise Rejected(say("no_files", path=path))
    return Outcome(True, {"output": outline(files, MAX_ENTRIES)})


def outline(files: list[str], limit: int) -> str:
    """At most `limit` lines: every file if they fit, or else the top level with counts."""
    entries = files
    if len(files) > limit:
        depth = len(os.path.commonpath(files).split("/")) if os.path.commonpath(files) else 0
        groups = Counter("/".join(file.split("/")[: depth + 1]) for file in files)
        plain = set(files)
        entries = [say("folder", path=p, number=n) for p, n in groups.items() if p not in plain]
        entries += [path for path in groups if path in plain]
    more = [say("more_entries", number=len(entries) - limit)] if len(entries) > limit else []
    return printable("\n".join(entries[:limit] + more))


def search(folder: ToolFolder, deadline: float, pattern: str, path: str = ".") -> Outcome:
    if not 0 < len(pattern) <= MAX_PATTERN:
        raise Rejected(say("bad_pattern", limit=MAX_PATTERN))
    matcher = _matcher(pattern)
    files = folder.under(path)
    if not files:
        raise Rejected(say("no_files", path=path))
    found: list[str] = []
    for file in files:
        if time.monotonic() > deadline:
            return Outcome(False, {"output": "\n".join([*found, say("search_timed_out")])})
        with suppress(Rejected, OSError):
            for match in _matches(matcher, file, folder.read(file).text):
                if len(found) == MAX_MATCHES:
                    return Outcome(True, {"output": "\n".join([*found, say("more_matches")])})
                found.append(match)
    return Outcome(True, {"output": "\n".join(found) or say("no_matches")})


def _matcher(pattern: str) -> Any:
    """Matches `pattern` as plain text and, if it is one, as a regular expression.

    RE2 takes linear time, whatever the pattern.
    """
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    literal = re2.escape(pattern)
    try:
        return re2.compile(f"(?m){literal}|{pattern}".encode(), options)
    except re2.error:
        return re2.compile(literal.encode(), options)


def _matches(matcher: Any, path: str, text: str) -> Iterator[str]:
    data = text.encode()
    if matcher.search(data):
        for number, line in enumerate(data.splitlines(), 1):
            if matcher.search(line):
                yield f"{printable(path)}:{number}: {line.decode()[:MAX_MATCH_WIDTH]}"
