"""The short report at the end of a run."""

import shlex
from dataclasses import asdict

from rich.text import Text

from korg.cli.options import GLOBAL
from korg.cli.output import emit_json, out, show_error
from korg.cli.render.words import some
from korg.errors import KorgError
from korg.runtime.leader import Leader
from korg.runtime.report import Report
from korg.text import count, one_line, printable

_VERDICT_STYLES = {"passed": "green", "failed": "red", "unavailable": "yellow"}


def show_report(leader: Leader, report: Report, success: bool, as_json: bool) -> None:
    faulty = report.exit_code(success) == KorgError.exit_code
    if as_json:
        emit_json(_as_json(leader, report))
    elif not faulty:
        _show(leader, report, success)
    if faulty:
        show_error(report.stop_detail, report.hint)


def _as_json(leader: Leader, report: Report) -> dict[str, object]:
    return asdict(report) | {
        "session": leader.recorder.session,
        "files_changed": len(report.paths),
        "root": str(leader.project.root),
        "ledger": str(leader.recorder.ledger.path),
        "steps": leader.budget.steps,
        "tokens": leader.budget.tokens,
    }


def _show(leader: Leader, report: Report, success: bool) -> None:
    mark, style = ("✓", "bold green") if success else ("✗", "bold red")
    out.print(Text(f"\n{mark} {printable(report.summary)}", style))
    if report.paths:
        lines = f"+{report.lines_added} -{report.lines_removed}"
        _fact("changed", f"{count(len(report.paths), 'file')}, {lines}: {some(report.paths)}")
    _fact("check", _check(report))
    budget = leader.budget
    tokens = f"{count(budget.tokens, 'token')}, " if budget.tokens else ""
    _fact("spent", f"{count(budget.steps, 'step')}, {tokens}{budget.seconds:.1f} s")
    if report.claim:
        _fact("claim", Text(f"the model says: {one_line(report.claim, 200)}", "italic"))
    for warning in report.warnings:
        _fact("warning", Text(printable(warning), "yellow"))
    if report.hint:
        _fact("hint", printable(report.hint))
    out.print()
    repo = f" --repo {shlex.quote(str(GLOBAL.repo))}" if GLOBAL.repo else ""
    for purpose, command in _next_commands(leader, report):
        out.print(Text.assemble((f"  {purpose:<16}", "dim"), (printable(command + repo), "cyan")))


def _check(report: Report) -> Text:
    if report.check_command is None:
        return Text("unavailable: none was found; set one with --check CMD", "yellow")
    verdicts = [report.check_before, *([report.check] if report.paths else [])]
    shown = Text(" → ").join(Text(verdict, _VERDICT_STYLES[verdict]) for verdict in verdicts)
    return shown.append(f"  {one_line(report.check_command, 100)}", "dim")


def _next_commands(leader: Leader, report: Report) -> list[tuple[str, str]]:
    commands = [("every step", f"korg log --session {leader.recorder.session}")]
    if report.candidate:
        commands.append(("the change", f"korg show {report.candidate}"))
    elif report.landed:
        commands.append(("the change", f"korg diff {leader.prompt.seq}"))
    if report.landed:
        commands.append(
            ("take it back", f"korg rewind --before {report.landing or leader.prompt.seq}")
        )
    elif report.candidate:
        commands.append(("land it anyway", f"korg apply {report.candidate}"))
    return commands


def _fact(label: str, text: str | Text) -> None:
    out.print(Text.assemble((f"  {label:<9}", "dim"), text))
