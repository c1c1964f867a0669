"""The whole report: what it is and holds, an index, then the entries in order."""

from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element

from korg.history.events import CHECK, LedgerRewind
from korg.history.project import Project
from korg.history.read import Entry
from korg.history.sessions import read_session, summarise
from korg.ledger.events import NO_SESSION, PROMPT
from korg.ledger.redaction import redact_text
from korg.serve.report.contents import MAX_ENTRIES, ReportContents
from korg.serve.report.entries import card, headline
from korg.serve.report.markup import as_html, tag
from korg.serve.standalone import assemble
from korg.text import count, one_line

HOLDS = (
    "prompts, model replies, commands, results, file paths and diffs of your files. Private files "
    "(such as an ignored .env) and known secrets are left out. Other secrets may remain, "
    "and so may text of a private file that a script or a model turn repeated."
)
DETAIL_BYTES = 20 * 2**20

# A longer list of the index starts closed.
_OPEN_UP_TO = 6
_INDEX: dict[str, Callable[[Entry], bool]] = {
    "Prompts": lambda entry: entry.tool == PROMPT,
    "Checks": lambda entry: entry.tool == CHECK,
    "Rewinds": lambda entry: entry.event.type == LedgerRewind.TYPE,
    "Gaps: what was not captured": lambda entry: entry.is_gap,
}


def render(project: Project, contents: ReportContents) -> str:
    private = tag("p.card.warn", tag("b.toned", "Private. "), f"This file holds {HOLDS}")
    index = tag("nav.card.stack", *(_index(contents, title) for title in _INDEX))
    damage = None if contents.verdict.valid else _damage(contents)
    parts = [damage, private, _overview(contents), index, *_sessions(project, contents)]
    title = f"korg report: {one_line(project.root.name)}"
    body = as_html(tag("main.stack", *parts))
    return assemble(title, body, Path(__file__).with_name("report.css")).html


def _damage(contents: ReportContents) -> Element:
    warning = tag("b.toned", "The ledger does not verify. This report may be false or cut short.")
    errors = (tag("li", one_line(error)) for error in contents.verdict.errors[:8])
    return tag("section.card.bad.stack", warning, tag("ul.points", *errors))


def _overview(contents: ReportContents) -> Element:
    tip, shown = contents.tip, count(len(contents.entries), "entry", "entries")
    scope = f"session {_name(contents.session)}" if contents.session else "all sessions"
    cut = f" {contents.left_out:,} earlier ones are left out: a report holds {MAX_ENTRIES:,}."
    verified = "verified" if contents.verdict.valid else "did not verify"
    facts = {
        "Covers": tag("dd", f"{shown} of {scope}.", cut if contents.left_out else None),
        "Up to": tag("dd", f"event {tip.seq}, {tip.timestamp}", tag("br"), tag("code", tip.hash)),
        "Ledger": tag(
            "dd",
            f"It {verified} when this report was written. The report is not signed, so it proves "
            "nothing by itself. For proof, ask for a certificate.",
        ),
    }
    pairs = (part for label, value in facts.items() for part in (tag("dt", label), value))
    return tag("dl.card.facts", *pairs)


def _index(contents: ReportContents, title: str) -> Element:
    links = [
        tag("li", tag("a.seq", str(e.seq), href=f"#seq-{e.seq}"), *headline(contents, e))
        for e in filter(_INDEX[title], contents.entries)
    ]
    summary = tag("summary", tag("b", title), " ", tag("span.faint", f"{len(links):,}"))
    state = {"open": ""} if len(links) <= _OPEN_UP_TO else {}
    return tag("details", summary, tag("ul", *links), **state)


def _sessions(project: Project, contents: ReportContents) -> Iterator[Element]:
    cards, room = {}, DETAIL_BYTES
    # Newest first, so that it is the oldest entries that lose their details.
    for entry in reversed(contents.entries):
        cards[entry.seq] = card(project, contents, entry, detailed=room > 0)
        room -= len(as_html(cards[entry.seq]).encode())
    summed = {NO_SESSION}
    for session, entries in groupby(contents.entries, lambda entry: entry.event.session):
        title = tag("h2", "Session ", tag("code", _name(session)))
        totals = None if session in summed else _totals(project, contents, session)
        summed.add(session)
        yield tag("section.card.session", title, totals, *(cards[entry.seq] for entry in entries))


def _totals(project: Project, contents: ReportContents, session: str) -> Element:
    """Of the whole session, also if the report has no room for its earliest entries."""
    summary = summarise(project, read_session(project, session, contents.tip.seq))
    return tag("p.faint.small.totals", " · ".join(summary.in_words()))


def _name(session: str) -> str:
    return one_line(redact_text(session))
