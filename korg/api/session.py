"""The Python API for recording one conversation: its prompts, model replies and steps."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from korg.agents.file_tools import paths_named
from korg.errors import KorgError
from korg.history.events import Actor, Usage
from korg.history.record import Call, Count, EventContext, Name, Recorder, check_call
from korg.ledger import values
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, PROMPT
from korg.workspace.scan import places_of

T = TypeVar("T")


class Step:
    """A step under way. Set its `result`, and `success` if it failed without an exception."""

    def __init__(self) -> None:
        self.success = True
        self._result: Json = {}
        self._seq: int | None = None

    @property
    def result(self) -> dict[str, Any]:
        return self._result

    @result.setter
    def result(self, value: Mapping[str, Any]) -> None:
        self._result = _copied(value)

    @property
    def seq(self) -> int:
        """The seq of its end, to rewind to or before."""
        if self._seq is None:
            raise KorgError("The step has not ended.", "Read `seq` after its `with` block.")
        return self._seq


class Session:
    """Get one from `Project.session`. Each event is linked to its cause. Safe from many threads."""

    def __init__(self, recorder: Recorder, agent: str) -> None:
        self._recorder = recorder
        self._agent = agent
        self._ended = False
        self._lock = threading.Lock()
        # The seqs of the latest model turn, and of that or the latest prompt.
        self._turn: int | None = None
        self._latest: int | None = None

    @property
    def name(self) -> str:
        return self._recorder.session

    def prompt(self, text: str) -> int:
        """Record what the user asked for, with a snapshot. Returns its seq."""
        args = {"prompt": checked("text", text, str)}
        with self._lock:
            call = Call(Actor.USER, PROMPT, args, EventContext(self._turn or self._latest))
            self._latest = self._open().witness(call, {}).seq
            return self._latest

    def model_turn(
        self,
        model: str,
        text: str = "",
        *,
        prompt_tokens: int | None = None,
        completion_tokens: int | None = None,
        duration_ms: int = 0,
    ) -> int:
        """Record a model's reply. A count that is not given is left out. Returns its seq."""
        usage = Usage(
            input=checked("prompt_tokens", prompt_tokens, Count | None),
            output=checked("completion_tokens", completion_tokens, Count | None),
        )
        args = {"model": checked("model", model, str)} | usage.args()
        result = {"text": checked("text", text, str)} | usage.result()
        checked("duration_ms", duration_ms, Count)
        with self._lock:
            call = Call(self._agent, INFERENCE, args, EventContext(self._turn or self._latest))
            self._turn = self._latest = self._open().call(call, result, True, duration_ms).seq
            return self._latest

    @contextmanager
    def step(self, tool: str, args: Mapping[str, Any] | None = None) -> Iterator[Step]:
        """Snapshot the folder around the block. An exception fails the step, and propagates."""
        check_call(self._agent, checked("tool", tool, Name))
        recorder, step = self._open(), Step()
        given = _copied(args or {})
        # A relative path may count from the project's folder, or from the program's.
        paths = paths_named(tool, given)
        writes = {*places_of(paths, recorder.project.root), *places_of(paths, Path())}
        started = recorder.start(
            Call(self._agent, tool, given, EventContext(self._latest), writes=sorted(writes))
        )
        began, failure = time.monotonic(), {}
        try:
            yield step
            # The result may have been filled in place.
            step.result = step.result
        except BaseException as error:
            failure = {"error": f"{type(error).__name__}: {error}"}
            raise
        finally:
            result = _storable(step.result) | failure
            duration_ms = round(1000 * (time.monotonic() - began))
            success = bool(step.success) and not failure
            step._seq = recorder.finish(started, result, success, duration_ms).seq

    def _open(self) -> Recorder:
        if self._ended:
            raise KorgError("The session has ended.", "Record inside its `with` block.")
        return self._recorder


def checked(name: str, value: T, kind: Any) -> T:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise KorgError(f"`{name}` is not valid: {error}.") from None
    return value


def _copied(value: Mapping[str, Any]) -> Json:
    """The caller's later changes must not reach the record."""
    try:
        return dict(values.decode(values.encode({**value})))
    except TypeError as error:
        raise KorgError(
            f"Cannot record this value: {error}.",
            "Give a dict of strings, numbers, booleans, None, lists and dicts.",
        ) from None


def _storable(result: Json) -> Json:
    """A step must be closed whatever its result holds."""
    try:
        return _copied(result)
    except KorgError:
        return {}
