"""Finds the step that broke a command, by running it on the folder's earlier states.

It records no event.
"""

import os
import shlex
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from korg.errors import KorgError, Refusal
from korg.history.events import AnyEvent
from korg.history.project import Project
from korg.history.read import Timeline, require_snapshot, snapshot_of
from korg.history.restore import target_after
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.runtime.commands import Ran, Runner
from korg.runtime.leader import RunWorktrees, temporary_worktrees
from korg.runtime.sandbox import why_refused
from korg.text import count, one_line
from korg.workspace.objects import BadObject, Tree
from korg.workspace.trees import Snapshot

# "skipped" is the command's own answer; a "dropped" state has no whole snapshot to run it in.
TrialOutcome = Literal["passed", "failed", "skipped", "dropped"]
# Gives the outcome in the state at a position.
Test = Callable[[int], TrialOutcome]
MOST_GUESSES = 64
SKIP = 125
NOT_FOUND = 127


class FolderState(Struct, frozen=True):
    # The event that left the files so. None for edits that are not recorded yet.
    seq: int | None
    snapshot: Snapshot


def live_states(project: Project, present: Snapshot) -> list[FolderState]:
    """The folder's states on the live timeline, oldest first. Each differs from the one before."""
    states: list[FolderState] = []
    for event in Timeline(project.ledger).find(snapshot_of=project.folder_id):
        # A snapshot without changes of its own may show a step half done.
        ends_a_change = AnyEvent.of(event, project.ledger).changes is not None
        if not states or (ends_a_change and snapshot_of(event).tree != states[-1].snapshot.tree):
            states.append(FolderState(event.seq, snapshot_of(event)))
    if not states:
        raise KorgError("Nothing is recorded here yet.", "Start with `korg exec -- true`.")
    if present.tree != states[-1].snapshot.tree:
        states.append(FolderState(None, present))
    return states


def position_of(project: Project, states: list[FolderState], seq: int) -> int:
    """Which of `states` the folder was in just after `seq`."""
    target_after(project.ledger, seq)
    if not Timeline(project.ledger).is_live(seq):
        raise KorgError(
            f"A rewind abandoned event {seq}, and bisect searches only the live timeline.",
            "`korg log` lists the live events.",
        )
    return max(bisect_right(states, seq, key=lambda state: state.seq or MAX_SAFE_INTEGER) - 1, 0)


class TrialCommand(Struct, frozen=True):
    argv: Sequence[str]
    timeout: float
    sandbox: str | None
    # Where it runs, from the project's root.
    folder: str = "."

    def line(self, argv: Sequence[str]) -> str:
        """A line of shell that runs `argv` in the command's folder."""
        return f"cd {shlex.quote('./' + self.folder)} && {shlex.join(argv)}"


class Trial(Struct, frozen=True):
    state: FolderState
    outcome: TrialOutcome
    ran: Ran | None = None
    # Why it was not run.
    reason: str | None = None
    program_missing: bool = False


def run_trial(
    project: Project, worktrees: RunWorktrees, command: TrialCommand, state: FolderState
) -> Trial:
    """Each trial has a new worktree, so none meets what another left behind."""
    owner, cache = worktrees.path, worktrees.path / "cache"
    try:
        if state.seq:
            require_snapshot(project, state.seq, state.snapshot)
        with (
            worktrees.worktree("bisect", state.snapshot.tree) as tree,
            Runner(
                project.root, tree.root, sandbox=command.sandbox, owner=owner, cache=cache
            ) as runner,
        ):
            ran = runner.run(command.line(command.argv), command.timeout)
            if why := why_refused(ran.exit_code, ran.output):
                reason = f"The WASM sandbox cannot run the command: {why}."
                return Trial(state, "skipped", ran, reason=reason)
            if ran.exit_code in (0, SKIP):
                return Trial(state, "skipped" if ran.exit_code else "passed", ran)
            # A script that calls something missing exits with the same code, and is simply broken.
            lookup = command.line(("command", "-v", "--", command.argv[0]))
            missing = ran.exit_code == NOT_FOUND and runner.run(lookup, command.timeout).exit_code
            return Trial(state, "failed", ran, program_missing=bool(missing))
    except (Refusal, BadObject) as error:
        return Trial(state, "dropped", reason=error.message)


class Bisection(Struct, frozen=True):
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
    path = os.path.normpath(os.path.join(command.folder, name))
    for state in reversed(states) if "/" in name else ():
        with suppress(BadObject):
            if Tree(project.store, state.snapshot.tree).file(path):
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
    flag = "--bad" if expected == "failed" else "--good"
    hint = f"Name with {flag} an event where it {expected}."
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
