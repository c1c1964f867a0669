"""Searches the folder's states for the first one in which a command fails."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from korg.errors import KorgError, Refusal
from korg.history.project import Project
from korg.runtime.bisect.trials import (
    FolderState,
    Trial,
    TrialCommand,
    TrialOutcome,
    live_states,
    position_of,
    run_trial,
)
from korg.runtime.leader import temporary_worktrees
from korg.text import count, one_line
from korg.workspace.objects import BadObject
from korg.workspace.trees import Snapshot

Test = Callable[[int], TrialOutcome]

MOST_GUESSES = 64


@dataclass(frozen=True)
class Bisection:
    passing: FolderState
    failing: Trial
    # The states after `passing`, up to the failing one. Of several, any may be the first to fail.
    suspects: list[FolderState]
    trials: list[Trial]


def bisect(
    project: Project,
    present: Snapshot,
    command: TrialCommand,
    good: int | None = None,
    bad: int | None = None,
    on_trial: Callable[[Trial], None] = lambda _: None,
) -> Bisection:
    states = live_states(project, present)
    high = len(states) - 1 if bad is None else position_of(project, states, bad)
    low = None if good is None else position_of(project, states, good)
    if low is not None and low >= high:
        raise KorgError(
            f"No file changed from event {good} to {f'event {bad}' if bad else 'now'}."
            if low == high
            else f"Event {good} comes after event {bad}.",
            "Name with --good an earlier event at which the command passed.",
        )
    trials: dict[int, Trial] = {}
    with temporary_worktrees(project, "bisect") as worktrees:

        def test(position: int) -> TrialOutcome:
            if position not in trials:
                trials[position] = run_trial(project, worktrees, command, states[position])
                on_trial(trials[position])
            return trials[position].outcome

        test(high)
        if trials[high].program_missing:
            _require_program(project, states[: high + 1], command)
        _require(trials[high], "failed", bad)
        if low is not None:
            test(low)
            _require(trials[low], "passed", good)
        ends = find_passing(test, high) if low is None else (low, high)
        if ends is None:
            raise _never_passed(list(trials.values()), high + 1)
        low, high = narrow(test, *ends)
    return Bisection(states[low], trials[high], states[low + 1 : high + 1], list(trials.values()))


def _require_program(project: Project, states: list[FolderState], command: TrialCommand) -> None:
    """A script of the project's own may be missing because a step deleted it."""
    name = command.argv[0]
    for state in reversed(states) if "/" in name else ():
        with suppress(BadObject):
            if project.store.read_file(state.snapshot.tree, command.program) is not None:
                return
    raise KorgError(
        f"Cannot run {one_line(name, 80)}: command not found.",
        "For a line of shell, use: korg bisect -- sh -c 'LINE'"
        if len(name.split()) > 1
        else "Check its name, and that it is installed.",
    )


def _require(trial: Trial, expected: TrialOutcome, seq: int | None) -> None:
    if trial.outcome == expected:
        return
    when = f"at event {seq}" if seq else "on the files as they are now"
    hint = (
        f"Name with {'--bad' if expected == 'failed' else '--good'} an event where it {expected}."
    )
    messages = {
        "passed": f"The command passes {when}, so there is nothing to find.",
        "failed": f"The command already fails {when}.",
        "skipped": f"The command exits with 125 {when}, which says that it cannot tell.",
    }
    raise Refusal(trial.reason or messages[trial.outcome], hint)


def _never_passed(trials: list[Trial], states: int) -> Refusal:
    ran = [trial.ran for trial in trials if trial.ran]
    last_line = one_line(ran[0].output.strip().rpartition("\n")[2], 200)
    return Refusal(
        f"The command passes nowhere that it was tried: {len(ran)} of {count(states, 'state')}."
        + (f" It ends with: {last_line}" if last_line else ""),
        "Name with --good an event where it passed. Private files, such as .env, are not there.",
    )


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
