"""Turns a session's state into bytes and back. An event is kept as its seq, so no text is copied.

Each prompt is frozen apart, and is thawed, like an event, only when it is first used.
"""

import io
import pickle
from collections import Counter, deque
from collections.abc import Iterator, MutableMapping
from functools import cached_property
from typing import Any

from korg.history.events import Body, Usage, body_of
from korg.history.project import Project
from korg.history.read import Entry
from korg.history.sessions.cost import Bill, Cost
from korg.history.sessions.counts import Counts
from korg.history.sessions.prompts import Check, Prompt, StepEffect
from korg.history.sessions.runs import RunState, WorkerState
from korg.history.sessions.state import SessionState
from korg.ledger.confinement import Confinement
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.workspace.trees import Change

# All that thawing can call, so that a file in the cache cannot run code.
_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(SessionState, RunState, WorkerState, Prompt, StepEffect, Check, Change, Entry),
        *(Bill, Cost, Counts, Usage, Confinement, Counter, deque),
    )
}


class FrozenPrompts(MutableMapping[int, Prompt]):
    """A session's prompts by seq, oldest first."""

    def __init__(self, project: Project, frozen: dict[int, bytes]) -> None:
        self.project = project
        self._all: dict[int, Prompt | bytes] = dict(frozen)
        # What had been worked out for each one when it was thawed.
        self._thawed: dict[int, object] = {}

    def __getitem__(self, seq: int) -> Prompt:
        if isinstance(found := self._all[seq], Prompt):
            return found
        prompt: Prompt = thaw(found, self)
        self._all[seq], self._thawed[seq] = prompt, _worked_out(prompt)
        return prompt

    def __setitem__(self, seq: int, prompt: Prompt) -> None:
        self._all[seq] = prompt

    def __delitem__(self, seq: int) -> None:
        raise TypeError("A session never loses a prompt.")

    def __contains__(self, seq: object) -> bool:
        return seq in self._all

    def __iter__(self) -> Iterator[int]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def has_news(self) -> bool:
        """Whether a call was priced, or a step or diff read, since its prompt was thawed."""
        return any(_worked_out(self[seq]) != then for seq, then in self._thawed.items())

    def frozen(self) -> dict[int, bytes]:
        return {seq: p if isinstance(p, bytes) else freeze(p) for seq, p in self._all.items()}


def _worked_out(prompt: Prompt) -> object:
    return prompt.bill.priced, len(prompt.effects), [*prompt.line_counts]


def freeze(value: SessionState | Prompt) -> bytes:
    """A state is frozen without its prompts."""
    file = io.BytesIO()
    _Freezer(file, value).dump(value)
    return file.getvalue()


def thaw(frozen: bytes, prompts: FrozenPrompts) -> Any:
    return _Thawer(frozen, prompts).load()


class _Reference:
    """Stands for something that thawing looks up, by its kind and seq."""


class _Freezer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, whole: object) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._whole = whole

    def reducer_override(self, value: Any) -> Any:
        if type(value) in (Change, StepEffect) or value is self._whole:
            return NotImplemented
        match value:
            case Event():
                return _Reference, ("event", value.seq)
            case Body():
                return _Reference, ("body", value.event.seq)
            case Prompt():
                return _Reference, ("prompt", value.seq)
            case FrozenPrompts():
                return _Reference, ("prompts",)
            case Ledger():
                return _Reference, ("ledger",)
            case Entry():
                return Entry, (value.event, value.start, value.ledger)
            case Check():
                return Check, (value.seq, None, value.result)
        return NotImplemented


class _Thawer(pickle.Unpickler):
    def __init__(self, frozen: bytes, prompts: FrozenPrompts) -> None:
        super().__init__(io.BytesIO(frozen))
        self._prompts = prompts

    def find_class(self, module: str, name: str) -> Any:
        return self._look_up if name == _Reference.__name__ else _CLASSES[name]

    def _look_up(self, kind: str, seq: int = 0) -> object:
        ledger = self._prompts.project.ledger
        match kind:
            case "event":
                return _UnreadEvent(ledger, seq)
            case "body":
                return body_of(ledger.event(seq), ledger)
            case "prompt":
                return self._prompts[seq]
        return self._prompts if kind == "prompts" else ledger


class _UnreadEvent(Event):
    def __init__(self, ledger: Ledger, seq: int) -> None:
        self._ledger, self._seq = ledger, seq

    @property
    def seq(self) -> int:
        return self._seq

    @cached_property
    def _read(self) -> Event:
        return self._ledger.event(self._seq)

    def __getattr__(self, name: str) -> Any:
        """Python asks here for each slot, as all are empty."""
        return getattr(self._read, name)
