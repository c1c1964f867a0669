"""The short report at the end of a run."""

from collections.abc import Iterator
from dataclasses import asdict

from korg.cli.output import emit_json, out, show_error
from korg.cli.render.patches import show_changes
from korg.cli.render.words import korg_command
from korg.cli.styled import Text
from korg.history.read import changes_of
from korg.history.sessions import Prompt, read_session, resume_command
from korg.ledger.canonical import Json
from korg.ledger.confinement import labelled
from korg.runtime.checks import WHOLE_CHECK
from korg.runtime.leader import Leader, RunReport
from korg.text import count, dollars, one_line, printable, some

_VERDICT_STYLES = {"passed": "green", "failed": "red", "unavailable": "yellow"}


def show_report(leader: Leader, report: RunReport, as_json: bool) -> None:
    prompt = read_session(leader.project, leader.session).prompts[leader.prompt.seq]
    if as_json:
        emit_json(_as_json(leader, report, prompt))
    elif not report.model_unusable:
        _show(leader, report, prompt)
    if report.model_unusable:
        show_error(report.stop_detail, report.hint)


def _as_json(leader: Leader, report: RunReport, prompt: Prompt) -> Json:
    spent = prompt.counts
    return asdict(report) | {
        "session": leader.session,
        "mode": leader.mode.name,
        "sandboxes": prompt.sandboxes,
        "files_changed": len(report.paths),
        "root": str(leader.project.root),
        "ledger": str(leader.ledger.path),
        "steps": spent.steps,
        "model_calls": spent.model_calls,
        "tokens": spent.tokens or 0,
        "duration_ms": round(leader.budget.seconds * 1000),
    }


def _show(leader: Leader, report: RunReport, prompt: Prompt) -> None:
    if leader.order.preview and report.candidate:
        show_changes(leader.store, changes_of(leader.ledger, leader.ledger.event(report.candidate)))
    if report.answer:
        # Not wrapped, so that code in it can be copied.
        out.print(Text(f"\n{printable(report.answer)}"))
    is_unsure = report.check_doubt or (report.check == "failed" and not report.paths)
    done = ("!", "bold yellow") if is_unsure else ("✓", "bold green")
    mark, style = done if report.success else ("✗", "bold red")
    out.print(Text(f"\n{mark} {printable(report.summary)}", style))
    for label, text in _facts(leader, report, prompt):
        out.print(Text.assemble((f"  {label:<9}", "dim"), text))
    out.print()
    for purpose, command in _next_commands(leader, report):
        out.print(Text.assemble((f"  {purpose:<16}", "dim"), (korg_command(command), "cyan")))


def _facts(leader: Leader, report: RunReport, prompt: Prompt) -> Iterator[tuple[str, str | Text]]:
    if leader.mode.name == "research" and report.survey:
        yield from _survey(report.survey)
    if len(report.ranking) > 1 or leader.mode.name == "research":
        for place, candidate in enumerate(report.ranking):
            yield "" if place else "arena", _standing(candidate)
    if report.paths:
        lines = f"+{report.lines_added} -{report.lines_removed}"
        yield "changed", f"{count(len(report.paths), 'file')}, {lines}: {some(report.paths)}"
    if report.from_repair_search:
        yield "fixed by", "the repair search, not the model: it is the first edit that passed"
    if report.left_out:
        yield "left out", printable(f"{some(report.left_out, 10)} (the fix does not need that)")
    if report.stop not in ("interrupted", "aborted"):
        yield "check", _check(report)
    yield from _tests(report)
    yield from labelled(prompt.sandboxes)
    cost = [f"{dollars(report.cost_usd)} at list price"] if report.cost_usd else []
    yield "spent", ", ".join([*prompt.counts.in_words(), *cost, f"{leader.budget.seconds:.1f} s"])
    if not report.success and report.stop_detail not in report.summary:
        yield "stopped", one_line(report.stop_detail, 400)
    if report.claim and report.claim != report.answer:
        yield "claim", Text(f"the model says: {one_line(report.claim, 200)}", "italic")
    for warning in report.warnings:
        yield "warning", Text(printable(warning), "yellow")
    if report.hint:
        yield "hint", printable(report.hint)


def _tests(report: RunReport) -> Iterator[tuple[str, str | Text]]:
    if shown := [name for name in report.evidence if name != WHOLE_CHECK]:
        yield "evidence", f"passes only with the change: {some(shown)}"
    if report.still_failing:
        yield "old", Text(f"still failing, as before: {some(report.still_failing)}", "yellow")
    if report.flaky:
        yield "flaky", Text(f"results vary on the same files: {some(report.flaky)}", "yellow")


def _survey(survey: Json) -> Iterator[tuple[str, str]]:
    if survey["files"]:
        yield "files", some(survey["files"], 10)
    for risk in survey["risks"]:
        yield "risk", one_line(risk, 400)
    if survey["notes"]:
        yield "notes", printable(survey["notes"])


def _standing(candidate: Json) -> Text:
    measured = [each["met"] for each in candidate["criteria"] if each["met"] is not None]
    facts = [f"+{candidate['lines_added']} -{candidate['lines_removed']}"]
    facts += [f"criteria {sum(measured)}/{len(measured)}"] if measured else []
    if opinion := candidate["model_opinion"]:
        facts.append(f"a model's opinion {opinion['score']}/10")
    doubt = candidate.get("check_doubt")
    verdict = f"! unproven ({doubt})" if doubt else candidate["check"]
    return Text.assemble(
        (f"{candidate['seq']} ", "cyan"),
        (verdict, _VERDICT_STYLES.get(verdict, "yellow")),
        f", {', '.join(facts)}  ",
        (one_line(candidate["approach"], 200), "dim"),
    )


def _check(report: RunReport) -> Text:
    if report.check_command is None:
        return Text("unavailable: none was found; set one with --check CMD", "yellow")
    verdicts = [report.check_before, *([report.check] if report.paths else [])]
    if report.check_doubt:
        verdicts = ["exited with 0" if each == "passed" else each for each in verdicts]
    shown = Text(" → ").join(Text(each, _VERDICT_STYLES.get(each, "yellow")) for each in verdicts)
    return shown.append(f"  {one_line(report.check_command, 100)}", "dim")


def _next_commands(leader: Leader, report: RunReport) -> Iterator[tuple[str, str]]:
    yield "every step", f"log --session {leader.session}"
    if report.candidate or report.landed:
        change = f"show {report.candidate}" if report.candidate else f"diff {leader.prompt.seq}"
        yield "the change", change
        yield "run it again", f"replay {leader.session}"
    if report.landed:
        yield "take it back", f"undo {report.landing or leader.prompt.seq}"
    elif report.candidate:
        yield "land it" if report.success else "land it anyway", f"apply {report.candidate}"
    if report.resumable:
        yield "go on", resume_command(leader.session, report.stop, report.stop_detail)
    elif leader.takes_remarks:
        yield "follow up", f"resume {leader.session} --prompt TEXT"
    if report.landed:
        yield "seal it", f"seal mint --session {leader.session} -o korgcert.json"
