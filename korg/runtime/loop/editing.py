"""The tools that change files."""

import re
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches

from korg.runtime.loop.folder import Denied, Rejected, TextFile, ToolFolder, as_shown, split_lines
from korg.runtime.loop.persona import say
from korg.runtime.protocol.session import Outcome

_PLACEHOLDER = re.compile(r"\[REDACTED:[^\]\n]{0,80}")


def edit_file(folder: ToolFolder, path: str, old: str, new: str) -> Outcome:
    file = folder.read(path, write=True)
    old = as_shown(old)
    if not old:
        raise Rejected(say("empty_old"))
    places = _places(file.text, old)
    if not places:
        raise Rejected(_miss(file, old))
    if len(places) > 1:
        lines = ", ".join(str(file.text.count("\n", 0, place) + 1) for place in places)
        raise Rejected(say("old_repeated", path=path, lines=lines))
    return _save(folder, file, file.text.replace(old, as_shown(new)))


def write_file(folder: ToolFolder, path: str, content: str) -> Outcome:
    real = folder.locate(path, write=True)
    if (folder.root / real).exists():
        return _save(folder, folder.read(real), as_shown(content))
    _refuse_placeholders(real, "", content)
    folder.write(real, content.encode())
    return Outcome(True, {"output": say("written", path=real)})


def delete_file(folder: ToolFolder, path: str) -> Outcome:
    folder.delete(path)
    return Outcome(True, {"output": say("deleted", path=path)})


def try_edit(
    folder: ToolFolder,
    check: Callable[[float], Outcome],
    path: str,
    line: int,
    old: str,
    new: str,
    timeout_seconds: int,
) -> Outcome:
    """Change one line, and keep the change only if the check then passes."""
    file = folder.read(path, write=True)
    lines = file.text.split("\n")
    if not 1 <= line <= len(lines) or lines[line - 1] != as_shown(old):
        raise Rejected(say("other_line", path=path, line=line))
    lines[line - 1] = as_shown(new)
    data = _bytes_for(file, "\n".join(lines))
    passed = False
    try:
        folder.write(file.path, data)
        outcome = check(timeout_seconds)
        passed = outcome.success
        return outcome
    finally:
        if not passed:
            # The check ran the project's code, which may have put a symlink in the file's place.
            folder.write(folder.locate(file.path, write=True), file.data)


def _save(folder: ToolFolder, file: TextFile, text: str) -> Outcome:
    folder.write(file.path, _bytes_for(file, text))
    return Outcome(True, {"output": say("written", path=file.path)})


def _bytes_for(file: TextFile, text: str) -> bytes:
    if text == file.text:
        raise Rejected(say("unchanged", path=file.path))
    _refuse_placeholders(file.path, file.text, text)
    return file.changed_to(text)


def _refuse_placeholders(path: str, old: str, new: str) -> None:
    if Counter(_PLACEHOLDER.findall(new)) - Counter(_PLACEHOLDER.findall(old)):
        raise Denied(say("placeholder", path=path))


def _places(text: str, part: str) -> list[int]:
    """The first few offsets of `part`, overlapping ones too."""
    places: list[int] = []
    while len(places) < 5 and (at := text.find(part, places[-1] + 1 if places else 0)) >= 0:
        places.append(at)
    return places


def _miss(file: TextFile, old: str) -> str:
    lines, wanted = split_lines(file.text), split_lines(old)
    anchor = max(wanted, key=lambda line: len(line.strip()))
    stripped = [line.strip()[:200] for line in lines[:20_000]]
    near = get_close_matches(anchor.strip()[:200], set(stripped), n=1)
    if not near:
        return say("old_missing", path=file.path)
    first = max(stripped.index(near[0]) - wanted.index(anchor), 0)
    text = "".join(lines[first : first + len(wanted)])[:2000]
    return say("old_nearly", path=file.path, line=first + 1, text=text)
