"""Finding the step that broke a command. No event is recorded."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from korg.errors import KorgError, Refusal
from korg.history.project.projects import Project
from korg.runtime.bisect.search import Outcome, find_passing, narrow
from korg.runtime.bisect.states import State, live_states, position_of
from korg.runtime.bisect.trials import Command, Trial, trying
from korg.text import count, one_line
from korg.workspace.objects.database import BadObject
from korg.workspace.trees.snapshot import Snapshot

__all__ = ["Bisection", "Command", "State", "Trial", "bisect"]


@dataclass(frozen=True)
class Bisection:
    passing: State
    failing: Trial
    # The states after `passing`, up to the failing one. Of several, any may be the first to fail.
    suspects: list[State]
    trials: list[Trial]


def bisect(
    project: Project,
    present: Snapshot,
    command: Command,
    good: int | None = None,
    bad: int | None = None,
    hear: Callable[[Trial], None] = lambda _: None,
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
    with trying(project, command) as attempt:

        def test(position: int) -> Outcome:
            if position not in trials:
                trials[position] = attempt(states[position])
                hear(trials[position])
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


def _require_program(project: Project, states: list[State], command: Command) -> None:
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


def _require(trial: Trial, expected: Outcome, seq: int | None) -> None:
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
