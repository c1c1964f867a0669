"""Lists every one-line edit to a project, the likeliest fix first."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from korg.runtime.checks import is_test
from korg.runtime.loop import relevant_files
from korg.runtime.repair.lexed_source import LANGUAGES, LexedSource
from korg.runtime.repair.python_source import PythonSource
from korg.runtime.repair.source import Edit, LineEdit, Region, SourceFile, Text
from korg.runtime.repair.suspicion import Clues, suspicion

MOST_FILES = 150
MOST_FILE_BYTES = 500_000
# Longer lines are generated or minified.
MOST_LINE_CHARACTERS = 500
# Far more than any budget can try. It bounds the time spent on ranking.
_MOST_EDITS = 10_000
_LOOP = re.compile(r"\s*(?:while|loop|for *\(|for [^{]*\{)")
_WORD = re.compile(r"\w+|[-+*/%&|^<>=!]+|\S")
_ORDER = 4


def candidates(
    task: str, root: Path, files: Sequence[str], output: str, timed_out: bool
) -> Iterator[LineEdit]:
    """The edits in order, which is always the same for the same project, task and output."""
    sources = _read(root, files, task, output)
    clues = Clues(task, output, sources)
    suspects = suspicion(sources, clues)
    paths = {region.path for region in suspects}
    habits = Habits(line for path in paths for line in sources[path].text.lines)
    scored: list[tuple[float, LineEdit, Edit]] = []
    for region in sorted(suspects, key=lambda region: -suspects[region]):
        if len(scored) > _MOST_EDITS:
            break
        source = sources[region.path]
        pointed_at = _pointed_at(region, source.text, clues, timed_out)
        for edit in source.edits(region):
            if candidate := _candidate(region.path, source.text, edit):
                score = suspects[region] * pointed_at.get(candidate.line, 1) * edit.odds
                score *= habits.favour(candidate.old, candidate.new)
                scored.append((score, candidate, edit))
    scored.sort(key=lambda entry: (-entry[0], entry[1].path, entry[1].line, entry[1].new))
    seen = set()
    for _, candidate, edit in scored:
        if candidate not in seen and sources[candidate.path].accepts(edit):
            seen.add(candidate)
            yield candidate


def _read(root: Path, files: Sequence[str], task: str, output: str) -> dict[str, SourceFile]:
    paths = sorted(path for path in files if PurePosixPath(path).suffix in (".py", *LANGUAGES))
    if len(paths) > MOST_FILES:
        relevant = relevant_files(root, paths, task, output, MOST_FILES)
        paths = list(dict.fromkeys([*relevant, *paths]))[:MOST_FILES]
    sources: dict[str, SourceFile] = {}
    for path in paths:
        file = root / path
        try:
            if file.is_file() and not file.is_symlink() and file.stat().st_size <= MOST_FILE_BYTES:
                language = PythonSource if path.endswith(".py") else LexedSource
                sources[path] = language(path, Text(file.read_bytes()), is_test(path))
        except (OSError, ValueError, SyntaxError, RecursionError):
            continue  # One unreadable file must not hide a bug in another.
    return sources


def _pointed_at(region: Region, text: Text, clues: Clues, timed_out: bool) -> dict[int, float]:
    """Extra weight for lines: a frame and what leads up to it, or a loop if the check hung."""
    weights: dict[int, float] = {}
    if timed_out:
        for line in region.lines:
            if _LOOP.match(text.lines[line - 1]):
                weights |= dict.fromkeys(range(line, line + 12), 8.0)
    frames = clues.frames_in(region)
    if frames and not any(_LOOP.match(text.lines[line - 1]) for line in region.lines):
        weights |= dict.fromkeys(range(max(frames) + 3, region.lines.stop), 0.3)
    for frame in frames:
        weights |= dict.fromkeys(range(frame - 3, frame), 2.0)
    return weights | dict.fromkeys(frames, 5.0)


def _candidate(path: str, text: Text, edit: Edit) -> LineEdit | None:
    line = text.line_at(edit.start)
    old, start = text.lines[line - 1], text.start_of(line)
    if edit.end > start + len(old) or len(old) > MOST_LINE_CHARACTERS:
        return None
    new = old[: edit.start - start] + edit.new + old[edit.end - start :]
    return None if new == old else LineEdit(path, line, old, new)


class Habits:
    """Tells which of two lines is more like the project's, by counting runs of up to four words."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._counts = Counter(run for line in lines for run in _runs(line))

    def favour(self, old: str, new: str) -> float:
        """Above 1 if the runs that `new` brings are commoner than those it takes from `old`."""
        before, after = _runs(old), _runs(new)
        # The line under suspicion is no evidence for itself.
        own = Counter(before)

        def familiar(runs: set[tuple[str, ...]]) -> float:
            seen = [math.log1p(min(max(self._counts[run] - own[run], 0), 4)) for run in runs]
            return math.fsum(seen) / (len(seen) + 1)

        gain = familiar(set(after) - set(before)) - familiar(set(before) - set(after))
        return math.exp(2.0 * gain)


def _runs(line: str) -> list[tuple[str, ...]]:
    words = ["", *_WORD.findall(line), ""]
    return [
        tuple(words[start : start + size])
        for size in range(2, _ORDER + 1)
        for start in range(len(words) - size + 1)
    ]
