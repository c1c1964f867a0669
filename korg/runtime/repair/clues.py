"""What the task and the check's output point at."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from korg.runtime.repair.source import NAME, Region
from korg.text import without_colour

_FRAME = re.compile(r"""File "([^"\n]+)", line (\d+)|(?<![^\s("'])([^\s("']+\.\w{1,3}):(\d+)""")
_VERDICT = re.compile(r"FAIL|ERROR|not ok|panicked|[✕✖●]|^_+ .* _+$")


class Clues:
    def __init__(self, task: str, output: str, paths: Iterable[str]) -> None:
        output = without_colour(output)
        self.task = task
        self.task_names = set(NAME.findall(task))
        self.output_names = set(NAME.findall(output))
        self.frames = _frames(f"{task}\n{output}", paths)
        self._verdicts = "\n".join(filter(_VERDICT.search, output.split("\n")))
        self._verdict_names = set(NAME.findall(self._verdicts))

    def frames_in(self, region: Region) -> list[int]:
        return [line for line in self.frames.get(region.path, ()) if line in region.lines]

    def failed(self, test: Region) -> bool:
        if " " in test.name:
            return test.name in self._verdicts or bool(self.frames_in(test))
        # Test classes often share method names, and a base class may go unnamed.
        named = test.name in self._verdict_names and (
            not test.owner or test.owner in self._verdict_names
        )
        return named or bool(self.frames_in(test))


def _frames(output: str, paths: Iterable[str]) -> dict[str, list[int]]:
    """The lines of each project file that `output` cites, from whatever folder it ran in."""
    by_name = defaultdict(list)
    for path in paths:
        by_name[PurePosixPath(path).name].append(path)
    frames = defaultdict(set)
    for found in _FRAME.finditer(output):
        cited, line = found[1] or found[3], found[2] or found[4]
        for path in by_name[PurePosixPath(cited).name]:
            if f"/{cited}".endswith(f"/{path}") or path.endswith(f"/{cited}"):
                frames[path].add(int(line[:9]))
    return {path: sorted(lines) for path, lines in frames.items()}
