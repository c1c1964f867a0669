"""Scores how likely each region of code is to hold the bug, from the task and the check's output.

Nothing is run under coverage. Instead, names stand in for calls: a region that every failing test
reaches in a few steps, and that few passing tests reach, is the most suspect.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from korg.runtime.repair.source import NAME, Region, SourceFile
from korg.text import without_colour

_FRAME = re.compile(r"""File "([^"\n]+)", line (\d+)|(?<![^\s("'])([^\s("']+\.\w{1,3}):(\d+)""")
_VERDICT = re.compile(r"FAIL|ERROR|not ok|panicked|[✕✖●]|^_+ .* _+$")
_DECAY = 0.6
_FAINT = 0.02
_MOST_TESTS = 300
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "setUp")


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
        named = {test.name, test.owner or test.name} <= self._verdict_names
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


class _Calls:
    def __init__(self, regions: Iterable[Region]) -> None:
        self._named: dict[str, list[tuple[Region, float]]] = defaultdict(list)
        for region in regions:
            self._named[region.name].append((region, 1.0))
            if region.owner:
                # Naming a class runs its constructor, and operators run its special methods.
                special = 0.4 if region.name.startswith("__") else 0.1
                weight = 1.0 if region.name in _CONSTRUCTORS else special
                self._named[region.owner].append((region, weight))

    def reach(self, names: Mapping[str, float]) -> dict[Region, float]:
        """How surely code that uses `names` runs each region, from 0 to 1."""
        reached: dict[Region, float] = {}
        seen: dict[str, float] = {}
        while names:
            seen.update(names)
            following: dict[str, float] = {}
            for name, strength in names.items():
                for region, weight in self._named.get(name, ()) if name else ():
                    if (sure := strength * weight) > reached.get(region, _FAINT):
                        reached[region] = sure
                        onward = sure * (0.9 if region.in_tests else _DECAY)
                        for other in region.mentions:
                            if onward > max(seen.get(other, 0), following.get(other, 0)):
                                following[other] = onward
            names = following
        return reached


def suspicion(sources: Mapping[str, SourceFile], clues: Clues) -> dict[Region, float]:
    regions = [region for source in sources.values() for region in source.regions]
    calls = _Calls(regions)
    tests = _tests([region for region in regions if region.in_tests], clues)
    failed = [test for test in tests if clues.failed(test)]
    passed = [test for test in tests if not clues.failed(test)]
    by_failed, by_passed = defaultdict[Region, float](float), defaultdict[Region, float](float)
    for total, group in ((by_failed, failed), (by_passed, passed)):
        for test in group[:_MOST_TESTS]:
            for region, sure in calls.reach(_uses(test, sources, clues)).items():
                total[region] += sure
    cited = [region for region in regions if not region.in_tests and clues.frames_in(region)]
    by_frames = calls.reach({name: 1.0 for region in cited for name in region.mentions})
    by_task = calls.reach(dict.fromkeys(clues.task_names, 1.0))
    test_words = [_words(f"{test.owner} {test.name}") for test in failed]

    def score(region: Region) -> float:
        failing, passing = by_failed[region], by_passed[region]
        share = failing / max(1, min(len(failed), _MOST_TESTS))
        value = share * math.sqrt((failing + 0.1) / (failing + passing + 0.1))
        value += 0.002 + 0.01 * passing / max(1, len(passed))
        value += 0.15 * by_frames.get(region, 0) + 0.5 * by_task.get(region, 0)
        value += 1.0 * bool(clues.frames_in(region))
        if words := _words(region.name):
            value *= 1 + 3 * sum(words <= other for other in test_words) / max(1, len(failed))
        value *= 1.5 if region.name in clues.output_names else 1
        value *= 6 if region.name in clues.task_names else 1
        value *= 3 if region.path.rpartition("/")[2] in clues.task else 1
        return value / math.pow(len(region.lines), 0.25)

    return {region: score(region) for region in regions if not region.in_tests}


def _tests(regions: list[Region], clues: Clues) -> list[Region]:
    """Test code that no other test code calls, so not the helpers."""
    called = {name for region in regions for name in region.mentions - {region.name}}
    return [
        region
        for region in regions
        if (region.name not in called and not region.name.startswith(("__", "setUp", "tearDown")))
        and (region.name or clues.frames_in(region))
    ]


def _uses(test: Region, sources: Mapping[str, SourceFile], clues: Clues) -> dict[str, float]:
    """The names in a test. Those on the line that failed count most, those after it least."""
    frames = clues.frames_in(test)
    uses = dict.fromkeys([*test.mentions, test.owner], 0.25 if frames else 1.0)
    lines = sources[test.path].text.lines
    for frame in frames:
        before = "\n".join(lines[test.lines.start - 1 : frame + 1])
        for name in test.mentions.intersection(NAME.findall(before)) | {test.owner}:
            uses[name] = max(uses[name], 0.7)
        uses.update(dict.fromkeys(test.mentions.intersection(NAME.findall(lines[frame - 1])), 1.0))
    return uses


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
