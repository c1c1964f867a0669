"""Parses a source into portions, each of which is one batch of events. It needs no ledger."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from korg.agents.transcripts.files import Line
from korg.agents.transcripts.parser import Item, Mark, Parser
from korg.agents.transcripts.records import Record, Unknown
from korg.history.events import LAND, Actor, AgentToolCall
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE, Draft
from korg.text import one_line

# The tag of an imported prompt that holds the client's id of its row.
ROW = "row"
TOO_DEEP = "nested too deeply"

# Hooks wait while a batch is written.
_BATCH = 1024
_BATCH_BYTES = 2 * 2**20
_NAME_LENGTH = 200
_SPECIAL_TOOLS = (PROMPT, INFERENCE, SESSION_COMPLETE)


@dataclass
class Portion:
    items: list[Record | Mark] = field(default_factory=list)
    # The types of the rows that were not understood.
    unknown: list[str] = field(default_factory=list)
    # Those that `draft_of` has given ahead of time.
    drafts: dict[Record, Draft] = field(default_factory=dict)
    # How far the source is read.
    offset: int = 0
    # What `Parser.fuller_session` said.
    fuller_session: str | None = None
    # In the last portion: half a line, and the calls and replies that have not ended.
    waiting: int = 0


def portions(
    lines: Iterable[Line],
    parser: Parser,
    *,
    final: bool = True,
    stopped: str | None = None,
    counted_to: int | None = None,
    is_idle: Callable[[], bool] | None = None,
) -> Iterator[Portion]:
    """`counted_to` is for a file that may be resumed: unknown rows before it have been counted.

    Only then are marks kept. A portion ends early when the source `is_idle`.
    """
    items: list[Record | Mark] = []
    unknown: list[str] = []
    fuller: str | None = None
    offset = size = torn = 0

    def cut() -> Portion:
        nonlocal items, unknown, size
        portion = Portion(items, unknown, {}, offset, fuller)
        items, unknown, size = [], [], 0
        return portion

    def take(found: Iterable[Item], is_counted: bool = False) -> Iterator[Portion]:
        for item in found:
            if isinstance(item, Record):
                items.append(item)
                # A prompt stays with its answer, which tells whether both are a fork's copies.
                is_full = len(items) >= _BATCH or size >= _BATCH_BYTES
                if (is_full and item.kind != "prompt") or len(items) >= 2 * _BATCH:
                    yield cut()
            elif isinstance(item, Unknown):
                unknown.extend(() if is_counted else item)
            elif counted_to is not None:
                items.append(item)
        if len(unknown) >= _BATCH:
            yield Portion(unknown=unknown.copy(), offset=offset)
            unknown.clear()

    for offset, data, row in lines:
        if row is None and not data.endswith(b"\n"):
            # The rest of this line may be arriving, and must not be read as the next.
            torn = 1
            break
        found = [Unknown("not a JSON object")] if row is None else parser.feed(row, offset)
        if row and (session := parser.fuller_session()) != fuller and parser.recognises(row):
            # At once, as the rest may not have to be read.
            yield Portion(offset=offset, fuller_session=(fuller := session))
        size += len(data)
        yield from take(found, offset < (counted_to or 0))
        if is_idle and is_idle():
            yield cut()
    if stopped:
        parser.stopped(stopped)
    yield from take(parser.finish(final=final))
    yield Portion(items, unknown, {}, offset, fuller, torn + parser.waiting())


def draft_of(record: Record, imported: str | None) -> Draft:
    """Its event, without the session, source id and cause, which depend on what is recorded.

    `imported` names its format, or is None if it counts as the hooks' own event.
    """
    took = record.duration_ms
    poses = record.tool == LAND or (record.kind == "call" and record.tool in _SPECIAL_TOOLS)
    call = AgentToolCall(
        _foreign(record.agent, record.agent.startswith("korg:")),
        _foreign(record.tool, poses),
        record.args,
        record.result,
        record.success,
        took if type(took) is int and 0 <= took <= MAX_SAFE_INTEGER else 0,
        imported=imported,
    )
    return call.to_draft(
        recorded_by=Actor.IMPORT if imported else Actor.HOOK,
        tags=record.tags | ({ROW: record.row} if record.kind == "prompt" and record.row else {}),
        timestamp=record.timestamp,
    )


def _foreign(name: str, reserved: bool) -> str:
    """`name`, cut to fit the index, and marked if readers would take it for korg's own."""
    return one_line(f"imported:{name}" if reserved else name, _NAME_LENGTH)
