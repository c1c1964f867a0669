"""`korg replay`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from korg.cli.context import reading, settings_for
from korg.cli.options import AsJson
from korg.cli.output import Exit, emit_json, err, out
from korg.cli.render.patches import changes_json, show_changes
from korg.cli.render.words import show_sandbox
from korg.cli.running import RunName, ask_to_run_unconfined
from korg.cli.styled import Text
from korg.history.project import Project
from korg.ledger.canonical import Json
from korg.ledger.confinement import Confinement
from korg.runtime.replay import ReplayResult, StepRemark
from korg.runtime.run import had_model, run_named
from korg.runtime.sandbox import NoSandbox, confinement, require_consent
from korg.text import count, one_line
from korg.workspace.objects import Store


def command(session: RunName = None, as_json: AsJson = False) -> None:
    """Carry out a run again from its recorded replies, and compare every step.

    Edits and commands really run, in scratch worktrees. It needs no model, records nothing and
    leaves your folder alone. Exits with 1 if a step differs, or could not be checked.
    """
    with reading() as project:
        result, sandbox = _replay(project, run_named(project, session))
        if as_json:
            emit_json(_as_json(project.store, result) | {"sandboxes": [sandbox]})
        else:
            _show(project.store, result)
    raise Exit(0 if result.identical else 1)


def _replay(project: Project, session: str) -> tuple[ReplayResult, Confinement]:
    """Replay in a thread of its own, so that Ctrl-C never interrupts the cleaning up."""
    from korg.runtime.replay import Replay

    settings = settings_for(project.root)
    replay = Replay(project, session, settings)
    try:
        if had_model(project, session):
            require_consent(settings.policy, replay.sandbox, agreed=False)
    except NoSandbox as refusal:
        ask_to_run_unconfined(refusal)
    show_sandbox(sandbox := confinement(replay.sandbox))
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(replay.run, _progress).result(), sandbox
        finally:
            replay.stopping.set()


def _progress(worker: str, calls: int, number: int, total: int) -> None:
    err.print(f"[{number}/{total}] {one_line(worker)}: {count(calls, 'call')}", style="dim")


def _as_json(store: Store, result: ReplayResult) -> Json:
    found, divergence = result.first_divergence, None
    if found:
        divergence = asdict(found) | {
            "paths": [change.path for change in found.changes],
            "changes": changes_json(store, found.changes),
        }
    return {
        "session": result.session,
        "identical": result.identical,
        "first_divergence": divergence,
        "steps_reexecuted": len(result.reexecuted),
        "steps_adopted": len(result.adopted),
        "replies_fed": len(result.replies),
        "outcomes_fed": len(result.outcomes),
        "adopted": [asdict(step) for _, step in sorted(result.adopted.items())],
        "trusted": [asdict(step) for _, step in sorted(result.trusted.items())],
    }


def _show(store: Store, result: ReplayResult) -> None:
    for label, steps in (("Adopted", result.adopted), ("On trust", result.trusted)):
        for _, step in sorted(steps.items()):
            out.print(Text.assemble((label, "yellow"), f" at {_described(step)}"))
    if found := result.first_divergence:
        out.print(Text.assemble(("✗ Diverged", "bold red"), f" at {_described(found)}"))
        if found.changes:
            out.print("From the recorded files (-) to the replayed ones (+):", style="dim")
            show_changes(store, found.changes)
            out.print()
        out.print(f"`korg show {found.seq}` shows the recorded step.", style="dim")
    elif not result.identical:
        out.print(f"{result.session} did not diverge, but what is listed above was not checked.")
    else:
        out.print(Text.assemble(("✓ Identical", "bold green"), f": {result.session}."))
    out.print(
        f"{count(len(result.reexecuted), 'step')} re-executed, {len(result.adopted):,} adopted, "
        f"{count(len(result.replies), 'model call')} answered from the record."
    )


def _described(step: StepRemark) -> str:
    tool = f", {step.tool}" if step.tool else ""
    return one_line(f"step {step.seq} ({step.worker}{tool}). {step.reason}", 600)
