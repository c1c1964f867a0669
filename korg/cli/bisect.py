"""`korg bisect`."""

import math
import shlex

from korg.cli.context import reading, settings_for
from korg.cli.options import AsJson, argument, option
from korg.cli.output import Exit, emit_json, err, out
from korg.cli.render.patches import changes_json, show_changes
from korg.cli.render.progress import SnapshotProgress
from korg.cli.render.words import korg_command, show_facts, show_sandbox
from korg.cli.styled import Text
from korg.errors import KorgError
from korg.history.authorship import NOBODY, Credit, credit_of
from korg.history.project import Project, current_folder
from korg.history.read import changes_between, short_agent
from korg.history.record import project_folder
from korg.history.restore import seq_named
from korg.ledger.canonical import Json
from korg.runtime.bisect import Bisection, FolderState, Trial, TrialCommand, bisect
from korg.runtime.sandbox import choose_sandbox, confinement
from korg.text import count, one_line, some
from korg.workspace.trees import Change

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}
_OUTPUT_LINES = 3


def command(
    argv: list[str] = argument(
        "-- CMD...", "Exits with 0 if all is well, and with 125 if it cannot tell.", required=True
    ),
    good: str | None = option("N", "An event or checkpoint where it passed. Default: found."),
    bad: str | None = option("N", "A later one where it failed. Default: now."),
    timeout: float | None = option("SECONDS", "A longer run fails. Default: the check's limit."),
    as_json: AsJson = False,
) -> None:
    """Find the step that broke a command, without touching your folder."""
    if not argv[0]:
        raise KorgError("The command is empty.", "Name a program: korg bisect -- make test")
    if timeout is not None and not 0 < timeout < math.inf:
        raise KorgError("The time limit must be a number of seconds above 0.", "Try --timeout 60.")
    with reading() as project:
        settings, here = settings_for(project.root), current_folder()
        ends = [None if word is None else seq_named(project, word) for word in (good, bad)]
        tested = TrialCommand(
            argv,
            timeout or settings.check.timeout_seconds,
            choose_sandbox(settings.policy, project.root, shlex.join(argv)),
            str(here.relative_to(project.root)) if here.is_relative_to(project.root) else ".",
        )
        with SnapshotProgress() as progress, project.lock.held():
            present = project_folder(project, settings.snapshot).snapshot(progress)
        show_sandbox(sandbox := confinement(tested.sandbox))
        found = bisect(project, present, tested, ends[0], ends[1], _show_trial)
        if as_json:
            emit_json(_bisection_json(project, found) | {"sandboxes": [sandbox]})
        else:
            _show_bisection(project, found)
    raise Exit(0 if len(found.suspects) == 1 else 1)


def _show_trial(trial: Trial) -> None:
    if ran := trial.ran:
        ending = "timed out" if ran.timed_out else f"exit {ran.exit_code}"
        err.print(
            Text.assemble(
                (f"{_name(trial.state):>6}  ", "cyan"),
                (f"{trial.outcome:<7}", _COLOURS[trial.outcome]),
                (f"  {ending}, {ran.duration_ms / 1000:.1f} s", "dim"),
            )
        )


def _show_bisection(project: Project, found: Bisection) -> None:
    err.print()
    if len(found.suspects) > 1:
        _show_suspects(found)
        return
    credit, ran = _credit(project, found), found.failing.ran
    assert ran
    if credit.origin == "step":
        out.print(f"Step {credit.seq} broke it.", style="bold")
    else:
        event = f" (event {credit.seq})" if credit.seq else ""
        out.print(f"An edit that is credited to nobody broke it{event}.", style="bold")
    ending = ["timed out"] if ran.timed_out else ran.output.strip().splitlines()[-_OUTPUT_LINES:]
    facts = [
        ("agent", credit.agent and short_agent(credit.agent)),
        ("prompt", credit.prompt and one_line(" ".join(credit.prompt.split()), 1000)),
        ("step", credit.action),
        ("origin", NOBODY.get(credit.origin)),
        *(("" if row else "output", one_line(line, 200)) for row, line in enumerate(ending)),
    ]
    show_facts((label, value) for label, value in facts if value)
    show_changes(project.store, _changes(project, found))
    if undo := _undo(credit):
        out.print()
        out.print(Text.assemble(("Undo: ", "dim"), (undo, "bold")))


def _bisection_json(project: Project, found: Bisection) -> Json:
    credit = _credit(project, found)
    return vars(credit) | {
        "good": found.passing.seq,
        "suspects": [state.seq for state in found.suspects],
        "undo": _undo(credit),
        "changes": changes_json(project.store, _changes(project, found)),
        "trials": [
            {
                "seq": trial.state.seq,
                "outcome": trial.outcome,
                "exit_code": trial.ran and trial.ran.exit_code,
                "timed_out": bool(trial.ran and trial.ran.timed_out),
            }
            for trial in found.trials
        ],
    }


def _show_suspects(found: Bisection) -> None:
    between = set(found.suspects)
    outcomes = [trial.outcome for trial in found.trials if trial.state in between]
    reasons = {"skipped": "the command exited with 125", "dropped": "no whole snapshot is left"}
    out.print(
        f"One of {len(between):,} changes broke it, and korg cannot tell which.", style="bold"
    )
    facts = [("suspects", some([_name(state) for state in found.suspects], 12))]
    facts += [
        ("untested", f"{count(outcomes.count(outcome), 'state')}: {reason}")
        for outcome, reason in reasons.items()
        if outcome in outcomes
    ]
    last = found.failing.state.seq
    compare = korg_command(f"diff {found.passing.seq}{f' {last}' if last else ''}")
    show_facts([*facts, ("compare", compare)])


def _credit(project: Project, found: Bisection) -> Credit:
    if len(found.suspects) > 1:
        return Credit(origin="unknown")
    if seq := found.failing.state.seq:
        return credit_of(project.ledger, project.ledger.event(seq))
    return Credit(origin="unrecorded")


def _changes(project: Project, found: Bisection) -> list[Change]:
    return changes_between(project, found.passing.snapshot, found.failing.state.snapshot)


def _undo(credit: Credit) -> str | None:
    return korg_command(f"undo {credit.seq}") if credit.origin == "step" else None


def _name(state: FolderState) -> str:
    return str(state.seq or "now")
