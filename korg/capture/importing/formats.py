"""Tells a file's format from its first rows."""

from collections.abc import Iterator
from itertools import islice

from korg.agents.registry import agents_with
from korg.agents.transcripts.files import Line, Unreadable
from korg.agents.transcripts.parser import Parser
from korg.capture.importing.journal import OldJournal
from korg.ledger.events import LEDGER_CREATED, Event

_LINES_SAMPLED = 50


def sniff(lines: Iterator[Line]) -> tuple[type[Parser] | None, list[Line]]:
    """The format, and the lines that were read to tell. None if they begin a JSON document."""
    parts = [agent.transcripts for agent in agents_with("transcripts")]
    forms = [form for part in parts for form in (*part.other_parsers, part.parser)]
    forms.append(OldJournal)
    head: list[Line] = []
    for line in islice(lines, _LINES_SAMPLED):
        head.append(line)
        if line.row is None:
            if len(head) == 1 and _opens_document(line.data):
                return None, head
        elif Event(line.row).type == LEDGER_CREATED:
            raise Unreadable("it is a ledger of this korg, which `korg projects attach` opens")
        elif form := next((form for form in forms if form.recognises(line.row)), None):
            return form, head
    if head and b"\0" in head[0].data:
        raise Unreadable("it is not UTF-8 text")
    if head and b"}\r{" in head[0].data:
        raise Unreadable("its lines end in a carriage return alone")
    raise Unreadable("it is in no format that korg imports" if head else "it is empty")


def _opens_document(data: bytes) -> bool:
    start = data.decode("utf-8-sig", errors="replace").strip()
    return start in ("{", "[") or start[:1] + start[1:20].lstrip()[:1] == "[{"
