"""Writes imported records as events: linked to their causes, each once, a batch at a time."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from operator import sub

from msgspec.structs import astuple

from korg.agents.transcripts.parser import Mark, Parser
from korg.agents.transcripts.records import Record
from korg.capture.importing.portions import TOO_DEEP, Portion, draft_of
from korg.capture.importing.repeats import RecordedPrompts, Repeats
from korg.errors import KorgError
from korg.history.events import Actor, AgentToolCall, Usage, body_of
from korg.history.project import Project
from korg.ledger.batch import Batch
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, PROMPT, Draft, Event, start_id
from korg.ledger.lines import DamagedLedger
from korg.text import one_line

_KINDS_OF_UNKNOWN = 100
# The tag of an inference that holds its `running_total`, in the order of the fields of `Usage`.
_TOTAL = "running_total"


@dataclass
class Counts:
    """What an import did, and what it left."""

    # Those that were recognised.
    files: set[str] = field(default_factory=set)
    # The sessions that gained an event.
    sessions: set[str] = field(default_factory=set)
    events: int = 0
    already_recorded: int = 0
    # Records that korg does not understand, by type.
    unknown: Counter[str] = field(default_factory=Counter)
    # By file: half a line, and calls and replies that have not ended. A later import adds them.
    waiting: Counter[str] = field(default_factory=Counter)
    # By file: the reason.
    skipped_files: dict[str, str] = field(default_factory=dict)
    # By korg 0.1 journal: `verified`, `broken` or `absent`.
    chains: dict[str, str] = field(default_factory=dict)
    # The failed calls that are left to the hooks, each with the seq of its step's start.
    open_failures: list[tuple[int, Record]] = field(default_factory=list)

    def as_json(self) -> Json:
        return {
            "sessions": len(self.sessions),
            "events": self.events,
            "skipped": self.unknown.total(),
            "files": len(self.files),
            "unknown": dict(self.unknown),
            "already_recorded": self.already_recorded,
            "waiting": self.waiting.total(),
            "skipped_files": self.skipped_files,
            "chains": self.chains,
        }


class Sink:
    """Takes the portions of one file. Unless `final`, a call that hooks have begun is left to them.

    `hooked` says that a hook of the running session reads the file.
    """

    def __init__(
        self, project: Project, counts: Counts, parser: Parser, *, final: bool, hooked: bool
    ) -> None:
        self.held = 0
        # The last mark before which everything is recorded.
        self.mark: Mark | None = None
        self._project, self._ledger, self._counts = project, project.ledger, counts
        self._form, self._memory = parser.name, parser.memory
        self._final, self._hooked = final, hooked
        self._recorded = RecordedPrompts(self._ledger)
        # By session and agent: the seq of its latest inference, and of the latest prompt to it.
        self._inferences: dict[tuple[str, str], int] = {}
        self._prompts: dict[tuple[str, str], int] = {}
        # And its latest running total, which the ledger does not show until the batch ends.
        self._totals: dict[tuple[str, str], str] = {}

    def take(self, portion: Portion) -> None:
        for kind in portion.unknown:
            self._unknown(kind)
        items = portion.items
        if not items:
            return
        source_ids: dict[str, list[str]] = defaultdict(list)
        records = [item for item in items if isinstance(item, Record)]
        for record in records:
            source_ids[record.session] += [record.source_id, start_id(record.source_id)]
        with self._ledger.batch() as batch, self._project.secrets.looking_once():
            for session, ids in source_ids.items():
                batch.look_up(session, ids)
            known = Repeats(self._project, batch, self._memory, self._recorded).settle(records)
            for item in items:
                if isinstance(item, Record):
                    self._record(batch, item, known.get(item), portion.drafts.get(item))
                elif not self.held:
                    self.mark = item
        self._counts.events += len(batch.events)
        self._counts.sessions.update(event.session for event in batch.events)

    def _unknown(self, kind: str) -> None:
        unknown, name = self._counts.unknown, f"{self._form}: {one_line(kind, 60)}"
        unknown[name if name in unknown or len(unknown) < _KINDS_OF_UNKNOWN else "other"] += 1

    def _record(
        self, batch: Batch, record: Record, known: Event | None, draft: Draft | None
    ) -> None:
        session = known.session if known else record.session
        start = batch.seq_of(session, start_id(record.source_id))
        seq = known.seq if known else batch.seq_of(session, record.source_id)
        if record.unfinished and not seq:
            # Under an id of its own, so that a result which comes after all is still recorded.
            record.source_id = f"unfinished:{record.source_id}"
            record.success, record.result = False, {"unfinished": True}
            seq = start or batch.seq_of(session, record.source_id)
        seq = seq or self._denied_by_hook(record)
        if seq:
            self._counts.already_recorded += 1
        elif start and not self._final and not self._ledger.last(started=start):
            self.held += 1
            if self._hooked and not record.success:
                self._counts.open_failures.append((start, record))
        else:
            seq = self._add(batch, record, draft)
        if seq and record.kind == "inference":
            self._inferences[session, record.agent] = seq
        elif seq and record.to:
            self._prompts[session, record.to] = seq

    def _denied_by_hook(self, record: Record) -> int | None:
        """The seq of the denial that ended `record`, a script whose denied call has no id."""
        if not record.denial:
            return None
        for event in self._ledger.find(session=record.session, newest_first=True):
            call = body_of(event, None)
            reason = call.tool_result.denied if isinstance(call, AgentToolCall) else None
            if reason and record.denial.startswith(reason.removesuffix(".")):
                return event.seq
        return None

    def _add(self, batch: Batch, record: Record, draft: Draft | None) -> int | None:
        has_new = record.running_total and self._give_new_tokens(record, record.running_total)
        if record.only_tokens and not has_new:
            return None
        if draft is None:
            draft = draft_of(record, None if self._is_in_hooked_turn(batch, record) else self._form)
        draft.session, draft.source_id = record.session, record.source_id
        draft.parent = self._cause(batch, record)
        try:
            return batch.add(draft).seq
        except DamagedLedger:
            raise
        except KorgError:
            self._unknown(TOO_DEEP)
            return None

    def _give_new_tokens(self, reply: Record, total: Usage) -> bool:
        """Gives an inference the part of `total` that no earlier one has, if there is any."""
        key = reply.session, reply.agent
        earlier = self._ledger.find(session=key[0], agent=key[1], tool=INFERENCE, newest_first=True)
        tags = filter(None, (event.tag(_TOTAL) for event in earlier))
        given = self._totals.get(key) or next(tags, "")
        before = [int(count) for count in given.split()] or [0] * len(astuple(total))
        after = list(map(max, before, (count or 0 for count in astuple(total))))
        reply.used(None, Usage(*(count or None for count in map(sub, after, before))))
        self._totals[key] = reply.tags[_TOTAL] = " ".join(map(str, after))
        return after != before

    def _is_in_hooked_turn(self, batch: Batch, record: Record) -> bool:
        """Whether it is a prompt that no hook reported, in the turn that hooks are recording.

        It is then the hooks' own event, so that the steps which they record next belong to it.
        """
        if not (self._hooked and record.mid_turn):
            return self._hooked and record.is_running
        latest = self._ledger.last(session=record.session, tool=PROMPT)
        above = self._prompts.get((record.session, str(record.to)))
        # Unless the file is read from the middle, it must have come as far as that prompt.
        if latest is None or (above and above < latest.seq):
            return False
        return batch.event(above or latest.seq).recorded_by == Actor.HOOK

    def _cause(self, batch: Batch, record: Record) -> int | None:
        session, agent = record.session, record.to or record.agent
        if record.asked_by and (seq := batch.seq_of(session, record.asked_by)):
            return seq
        if record.kind != "prompt" and record.cause:
            return batch.seq_of(session, record.cause)
        if record.kind == "copy":
            return None
        for source_id in (record.cause, start_id(record.cause)) if record.cause else ():
            # A sub-agent and the call that began it have one cause.
            if call := batch.seq_of(session, source_id):
                return batch.event(call).parent or call
        return self._latest(record, agent) or self._latest(record, agent.partition("/")[0])

    def _latest(self, record: Record, agent: str) -> int | None:
        """The agent's latest inference, or before its first the prompt that it was given.

        A file that is read from the middle, or that shows no prompts, leaves these to the ledger.
        """
        key = record.session, agent
        return (
            self._inferences.get(key)
            or self._earlier(record, agent, INFERENCE)
            or self._prompts.get(key)
            or self._earlier(record, agent if "/" in agent else Actor.USER, PROMPT)
        )

    def _earlier(self, record: Record, agent: str, tool: str) -> int | None:
        events = self._ledger.find(
            session=record.session, tool=tool, agent=agent, newest_first=True
        )
        now = record.timestamp
        return next((e.seq for e in events if not now or str(e.timestamp) <= now), None)
