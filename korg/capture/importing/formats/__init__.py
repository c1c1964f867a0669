"""A parser for each format, and which of them a file's first rows belong to."""

from collections.abc import Iterator
from itertools import islice

from korg.capture.importing.files import Line, Unreadable
from korg.capture.importing.formats.claude import ClaudeStream, ClaudeTranscript
from korg.capture.importing.formats.codex_exec import CodexExec
from korg.capture.importing.formats.codex_frames import CodexFrames
from korg.capture.importing.formats.codex_rollout import CodexRollout
from korg.capture.importing.formats.gemini import GeminiChat
from korg.capture.importing.formats.grok import GrokHeavy
from korg.capture.importing.formats.journal import OldJournal
from korg.capture.importing.parser import Parser
from korg.ledger.events import LEDGER_CREATED, Event

TRANSCRIPTS: dict[str, type[Parser]] = {
    "claude": ClaudeTranscript,
    "codex": CodexRollout,
    "gemini": GeminiChat,
}

_FORMATS: tuple[type[Parser], ...] = (
    ClaudeStream,
    *TRANSCRIPTS.values(),
    CodexExec,
    CodexFrames,
    GrokHeavy,
    OldJournal,
)
_LINES_SAMPLED = 50


def sniff(lines: Iterator[Line]) -> tuple[type[Parser] | None, list[Line]]:
    """The format, and the lines that were read to tell. None if they begin a JSON document."""
    head: list[Line] = []
    for line in islice(lines, _LINES_SAMPLED):
        head.append(line)
        if line.row is None:
            if len(head) == 1 and _opens_document(line.data):
                return None, head
        elif Event(line.row).type == LEDGER_CREATED:
            raise Unreadable("it is a ledger of this korg, which `korg projects attach` opens")
        elif form := next((form for form in _FORMATS if form.recognises(line.row)), None):
            return form, head
    if head and b"\0" in head[0].data:
        raise Unreadable("it is not UTF-8 text")
    if head and b"}\r{" in head[0].data:
        raise Unreadable("its lines end in a carriage return alone")
    raise Unreadable("it is in no format that korg imports" if head else "it is empty")


def _opens_document(data: bytes) -> bool:
    start = data.decode("utf-8-sig", errors="replace").strip()
    return start in ("{", "[") or start[:1] + start[1:20].lstrip()[:1] == "[{"
