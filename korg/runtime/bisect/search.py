"""The search itself, over positions in a list of states."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal

# "skipped" is the command's own answer; a "dropped" state has no whole snapshot to run it in.
Outcome = Literal["passed", "failed", "skipped", "dropped"]
Test = Callable[[int], Outcome]

MOST_GUESSES = 64


def find_passing(test: Test, bad: int) -> tuple[int, int] | None:
    """A state before `bad` that passes, and the nearest one after it that was seen to fail."""
    failing, runs = [bad], 0
    for position in _guesses(bad):
        outcome = test(position)
        if outcome == "passed":
            return position, min(later for later in failing if later > position)
        if outcome == "failed":
            failing.append(position)
        runs += outcome != "dropped"
        if runs == MOST_GUESSES:
            break
    return None


def _guesses(bad: int) -> Iterator[int]:
    """The start, then ever longer strides back from `bad`, then all that lies in between."""
    if not bad:
        return
    strides = [bad - (1 << power) for power in range((bad - 1).bit_length())]
    yield from (0, *strides)
    spans = deque(zip([*strides, 0], [bad, *strides], strict=True))
    while spans:
        low, high = spans.popleft()
        if high - low > 1:
            yield (middle := (low + high) // 2)
            spans += (middle, high), (low, middle)


def narrow(test: Test, good: int, bad: int) -> tuple[int, int]:
    """A passing state and a failing one, with none between them that can be tested."""
    untested = list(range(good + 1, bad))
    while untested:
        middle = len(untested) // 2
        match test(position := untested.pop(middle)):
            case "passed":
                good, untested = position, untested[middle:]
            case "failed":
                bad, untested = position, untested[:middle]
    return good, bad
