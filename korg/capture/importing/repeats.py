"""Finds the recorded events that a file repeats under another session's name or another id.

A forked session's file begins with a copy of its history. That history stays in the session that
recorded it first, and sessions that share a model call are called related here.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from korg.agents.identity import fingerprint, numbered, prompt_key
from korg.agents.transcripts.parser import Memory
from korg.agents.transcripts.records import Record, moment
from korg.capture.importing.portions import ROW
from korg.history.events import AgentToolCall, PromptArgs, body_of
from korg.history.project import Project
from korg.ledger.batch import Batch
from korg.ledger.events import PROMPT, Event, start_id
from korg.ledger.journal import Journal
from korg.ledger.redaction import redact_text

# Vendors' ids are at least so long. A local server may number its replies from 1 at every start.
_UNIQUE_ID_LENGTH = 24
# A hook records a prompt at about the time that its row gives.
_SAME_MOMENT = timedelta(seconds=2)


class RecordedPrompts:
    """The ledger's prompts, each read once however many batches an import takes."""

    def __init__(self, ledger: Journal) -> None:
        self._ledger = ledger
        # By session: the seq of the last one read, and those without a row's id.
        self._read_to: dict[str, int] = {}
        self._rowless: dict[str, list[Event]] = defaultdict(list)
        self._by_row: dict[tuple[str, str | None], int] = {}

    def catch_up(self, session: str) -> None:
        for event in self._ledger.find(
            session=session, tool=PROMPT, after=self._read_to.get(session, 0)
        ):
            if row := event.tag(ROW):
                self._by_row.setdefault((session, row), event.seq)
            else:
                self._rowless[session].append(event)
            self._read_to[session] = event.seq

    def like(self, prompt: Record, session: str) -> list[Event]:
        """Those of `session` that have the row of `prompt` or no row, oldest first."""
        events = self._rowless[session]
        if seq := self._by_row.get((session, prompt.row)):
            return sorted([*events, self._ledger.event(seq)], key=lambda event: event.seq)
        return events


class Repeats:
    """Settles where the records of one batch belong. What it learns is kept in `memory`."""

    def __init__(
        self, project: Project, batch: Batch, memory: Memory, prompts: RecordedPrompts
    ) -> None:
        self._project, self._ledger = project, project.ledger
        self._batch, self._memory, self._prompts = batch, memory, prompts
        self._catch_up = cache(prompts.catch_up)

    def settle(self, records: list[Record]) -> dict[Record, Event]:
        """Moves copies to the session that has them. Returns the event of each known prompt."""
        self._find_related(records)
        for record in records if self._memory.related else ():
            self._move(record)
        known: dict[Record, Event] = {}
        own = []
        for prompt, answer in _with_answers(records):
            if original := self._original(prompt, answer):
                known[prompt] = original
            else:
                own.append(prompt)
        return known | self._match(own)

    def _find_related(self, records: list[Record]) -> None:
        replies = {r.source_id: r for r in records if r.kind == "inference" and r.row}
        for source_id, event in self._ledger.model_calls(list(replies)) if replies else ():
            reply = replies[source_id]
            is_unique = len(source_id.partition(":")[2]) >= _UNIQUE_ID_LENGTH
            is_copy = is_unique or event.timestamp == reply.timestamp
            if is_copy and event.session not in (reply.session, *self._memory.related):
                self._memory.related.append(event.session)

    def _move(self, record: Record) -> None:
        memory, source_id = self._memory, record.source_id
        key, mark, number = source_id.rpartition("#")
        is_numbered = bool(mark) and number.isdecimal()
        # A number counts equal calls in one session, so it names no call of another.
        ids = [] if is_numbered else [source_id, start_id(source_id)]
        if record.kind == "call" and record.asked_by:
            ids = [record.asked_by]
        if record.kind == "prompt":
            ids = [record.cause, start_id(record.cause)] if record.cause else []
            ids += [record.asked_by] if record.asked_by else []
        home = memory.homes.get(record.agent) or self._holder(record, ids)
        if home:
            record.session = home
            if "/" in record.agent:
                memory.homes[record.agent] = home
            if is_numbered and record.kind == "call":
                memory.copied[key] = max(memory.copied.get(key, 0), int(number))
        elif is_numbered and record.kind == "call" and int(number) > memory.copied.get(key, 0):
            # Hooks never saw the copies, and number the fork's own calls from 1.
            record.source_id = numbered(key, int(number) - memory.copied.get(key, 0))

    def _holder(self, record: Record, source_ids: list[str]) -> str | None:
        """The related session that has one of the ids, unless the record's own has."""
        for session in (record.session, *self._memory.related):
            if any(self._batch.seq_of(session, source_id) for source_id in source_ids):
                return None if session == record.session else session
        return None

    def _original(self, prompt: Record, answer: Record | None) -> Event | None:
        """The prompt in a related session that `prompt` is a copy of."""
        for session in self._memory.related:
            is_answered_there = bool(answer and answer.session == session)
            for event in self._like(prompt, session):
                if event.tag(ROW):
                    return event
                # Without a row's id, two of three signs decide. A hook may word a prompt otherwise.
                signs = is_answered_there + _is_near(event, prompt)
                if signs == 2 or (signs and self._says_the_same(event, prompt)):
                    return event
        return None

    def _match(self, prompts: list[Record]) -> dict[Record, Event]:
        """Pairs prompts with their session's events, and gives the others an id that is free.

        Hooks, the proxy and a fork's file can each give one prompt a different source id.
        """
        known, taken = {}, self._memory.paired
        ids = {
            prompt: prompt_key("", prompt.row or fingerprint([prompt.source_id, prompt.args]))
            for prompt in prompts
        }
        named = {prompt: self._event(prompt.session, prompt.source_id) for prompt in prompts}
        for by_id in (True, False):
            for prompt in (prompt for prompt in prompts if prompt not in known):
                events = [named[prompt]] if by_id else self._like(prompt, prompt.session)
                name = ids[prompt]
                free = (event for event in events if event and taken.get(event.seq, name) == name)
                if event := next((event for event in free if self._is(event, prompt)), None):
                    known[prompt] = event
                    if not event.tag(ROW):
                        taken[event.seq] = name
        for prompt in prompts:
            event = named[prompt]
            if event and prompt not in known and (event.tag(ROW) or event.seq in taken):
                prompt.source_id = ids[prompt] if prompt.row else prompt.source_id
        return known

    def _like(self, prompt: Record, session: str) -> list[Event]:
        self._catch_up(session)
        return self._prompts.like(prompt, session)

    def _is(self, event: Event, prompt: Record) -> bool:
        if event.tag(ROW):
            return event.tag(ROW) == prompt.row
        if event.imported and event.timestamp != prompt.timestamp:
            return False
        return event.agent == prompt.agent and self._says_the_same(event, prompt)

    def _event(self, session: str, source_id: str) -> Event | None:
        seq = self._batch.seq_of(session, source_id)
        return self._batch.event(seq) if seq else None

    def _says_the_same(self, event: Event, prompt: Record) -> bool:
        call, text = body_of(event, self._ledger), prompt.args["prompt"].strip()
        said = str(call.args_as(PromptArgs).prompt) if isinstance(call, AgentToolCall) else ""
        texts = (text, redact_text(text, self._project.secrets.values()))
        if event.imported and prompt.row:
            # korg 0.2 kept the context that a client adds to a prompt.
            return any(each in said for each in texts)
        return said.strip() in texts


def _with_answers(records: list[Record]) -> Iterator[tuple[Record, Record | None]]:
    """Each prompt to a main agent, with the model call that follows it before any other prompt."""
    turns = [r for r in records if r.kind in ("prompt", "inference") and "/" not in r.agent]
    for record, following in zip(turns, [*turns[1:], None], strict=False):
        if record.kind == "prompt":
            yield record, following if following and following.kind == "inference" else None


def _is_near(event: Event, prompt: Record) -> bool:
    recorded = moment(event.timestamp)
    margin = timedelta() if event.imported else _SAME_MOMENT
    return bool(recorded and prompt.time and abs(recorded - prompt.time) <= margin)
