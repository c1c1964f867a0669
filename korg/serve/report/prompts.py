"""One prompt of a report: its answer, diffs and checks, with its steps folded beneath."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from xml.etree.ElementTree import Element

from korg.errors import KorgError
from korg.history.read import short_agent
from korg.history.sessions import PromptSummary
from korg.ledger.confinement import Confinement
from korg.serve.report.contents import PromptWork, ReportContents
from korg.serve.report.diffs import files_of, line_counts, patches
from korg.serve.report.entries import check_badge, undo_command, without_false_pass
from korg.serve.report.markup import Child, badge, fold, moment, note, tag
from korg.text import count, one_line

MAX_TEXT_CHARACTERS = 40_000
CHECKS_SHOWN = 5
STEPS_IN_A_FOLD = 200

_STATUS_TONES = {"succeeded": "good", "failed": "bad", "running": "busy"}


def prompt_card(contents: ReportContents, work: PromptWork, *, detailed: bool) -> Element:
    summary = work.summary
    answer, outcome = (
        without_false_pass(contents, work.end, text or "") if work.end else text
        for text in (summary.answer, summary.outcome)
    )
    asked = _prose(contents, "div.asked", summary.text, 400)
    no_room = note(f"The report has no room for its diff. Run `korg show {summary.seq}`.")
    body = tag(
        "div.stack",
        tag("header", asked, tag("span.badges", *_marks(work))),
        tag("p.figures", *(tag("span", each) for each in _figures(work) if each)),
        _prose(contents, "div.answer", answer, 1200) if answer else None,
        _prose(contents, "div.faint", outcome, 1200) if outcome and outcome != answer else None,
        *(_diffs(contents, work) if detailed else [no_room] if summary.files else []),
        _checks(contents, summary) if summary.checks else None,
        *map(_sandbox, summary.sandboxes),
        undo_command(summary.seq) if summary.undoable else None,
    )
    kinds = f"{summary.kind}{'.undone' * summary.undone}"
    return tag(f"article.card.work.{kinds}", body, id=f"prompt-{summary.seq}")


def steps_fold(cards: Sequence[Element], left_out: int = 0) -> Element:
    missing = note(f"The report has no room for {count(left_out, 'earlier step')}.")
    return fold("steps", ["Steps"], missing if left_out else None, *in_parts(cards))


def in_parts(rows: Sequence[Element]) -> Iterator[Element]:
    """A long list in parts that unfold, so that a browser lays out few rows at a time."""
    if len(rows) <= STEPS_IN_A_FOLD:
        yield from rows
        return
    for start in range(0, len(rows), STEPS_IN_A_FOLD):
        part = rows[start : start + STEPS_IN_A_FOLD]
        yield fold("part", [f"{start + 1:,} to {start + len(part):,}"], *part)


def _prose(contents: ReportContents, selector: str, text: str, shown: int) -> Element:
    """The start of a long text, with the rest folded."""
    text = contents.redacted(text).strip()
    if len(text) <= 1.5 * shown:
        return tag(selector, text)
    cut = max(text.rfind("\n", shown // 2, shown), 0) or max(text.rfind(" ", 0, shown), 0) or shown
    rest = text[cut:MAX_TEXT_CHARACTERS].lstrip() + "… cut short" * bool(text[MAX_TEXT_CHARACTERS:])
    return tag(selector, text[:cut], fold("raw", ["The rest"], rest))


def _marks(work: PromptWork) -> Iterator[Child]:
    summary = work.summary
    if work.status:
        yield badge(_STATUS_TONES.get(work.status, "warn"), work.status)
    if summary.checks:
        yield check_badge(summary.checks[-1].result, summary.checks_in_words())
    yield badge("warn", "undone" if summary.undone else "partly undone" * summary.partly_undone)
    yield badge("idle", "imported" * summary.imported)


def _figures(work: PromptWork) -> Iterator[Child]:
    summary = work.summary
    yield short_agent(summary.agent or "")
    yield ", ".join(one_line(model, 80) for model in work.models)
    yield "no model" * (summary.kind == "run" and not summary.model_calls)
    yield count(len(summary.files), "file") if summary.files else None
    yield line_counts(summary.added, summary.removed)
    yield count(summary.steps, "step")
    yield summary.time_in_words()
    yield count(summary.tokens, "token") if summary.tokens else None
    yield summary.cost.in_words()
    yield moment(summary.began)


def _diffs(contents: ReportContents, work: PromptWork) -> Iterator[Element]:
    yield from patches(contents, work.summary.files)
    # gc may have dropped its snapshot.
    with suppress(KorgError):
        if work.unlanded and (files := files_of(contents, work.unlanded)):
            yield tag("h3", "Proposed, and not landed")
            yield from patches(contents, files)


def _sandbox(used: Confinement) -> Element:
    title, *gaps = used.lines()
    heading = f"Commands ran {title}"
    return fold("raw", [heading], *map(note, gaps)) if gaps else note(heading)


def _checks(contents: ReportContents, summary: PromptSummary) -> Element:
    rows = [
        tag(
            "li",
            check_badge(check.result),
            tag("code", one_line(contents.redacted(check.command or "the project's check"), 200)),
        )
        for check in summary.checks[-CHECKS_SHOWN:]
    ]
    earlier = count(len(summary.checks) - len(rows), "earlier check")
    above = tag("li.faint", f"{earlier} among the steps") if summary.checks[CHECKS_SHOWN:] else None
    return tag("ul.checks", above, *rows)
