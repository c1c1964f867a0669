"""Which of two lines looks more like the rest of the project. A slip tends to look odd."""

import math
import re
from collections import Counter
from collections.abc import Iterable

_WORD = re.compile(r"\w+|[-+*/%&|^<>=!]+|\S")
_ORDER = 4


class Habits:
    """Counts of every run of up to four words in the project's lines."""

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
