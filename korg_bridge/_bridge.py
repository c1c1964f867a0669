"""korg 0.1's calls, and the events that they become."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from korg.errors import KorgError
from korg.history.project import project_at, project_root, root_around
from korg.ledger import values
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, PROMPT, TOOL_CALL, Draft
from korg.ledger.redaction import redact
from korg.ledger.secret_values import NO_VALUES, SecretValues
from korg_bridge._journal import ArrayJournal


class Bridge:
    """Each `record_*` call returns the new `seq_id` once the event is on disk."""

    def __init__(
        self,
        journal_path: str | os.PathLike[str],
        snapshot_path: str | os.PathLike[str] | None = None,
        lock_path: str | os.PathLike[str] | None = None,
        snapshot_interval: int = 100,
    ) -> None:
        """The two snapshot arguments are accepted for korg 0.1's programs, and have no effect."""
        # Resolved, so that a link stays a link and every name for the journal has the same lock.
        path = Path(journal_path).resolve()
        self._journal = ArrayJournal(path, Path(lock_path or path.with_suffix(".lock")).resolve())
        # The project around the journal, or else around this process, has secrets to redact.
        self._project = None
        with suppress(KorgError, OSError):
            self._project = project_at(root_around(path.parent)) or project_at(project_root(None))

    def record_user_prompt(self, prompt: str) -> int:
        args = {"prompt": _text("prompt", prompt)}
        return self.record_tool_call(
            "human:claude-code-user", PROMPT, args, {"success": True}, True, 0
        )

    def record_llm_call(
        self,
        model: str,
        prompt_tokens: int,
        completion_tokens: int,
        duration_ms: int,
        triggered_by: int | None,
        source_agent: str = "agent:korgex@0.3.0",
        assistant_text: str | None = None,
        cache_read_tokens: int = 0,
        cache_creation_tokens: int = 0,
        uncached_input_tokens: int | None = None,
    ) -> int:
        counts = {"prompt_tokens": prompt_tokens}
        if cache_read_tokens or cache_creation_tokens:
            counts["cache_read_tokens"] = cache_read_tokens
            counts["cache_creation_tokens"] = cache_creation_tokens
            if uncached_input_tokens is not None:
                counts["uncached_input_tokens"] = uncached_input_tokens
        args: Json = {"model": _text("model", model)}
        args |= {name: _count(name, number) for name, number in counts.items()}
        result: Json = {"completion_tokens": _count("completion_tokens", completion_tokens)}
        if assistant_text is not None:
            result["text"] = _text("assistant_text", assistant_text)
        return self.record_tool_call(
            source_agent, INFERENCE, args, result, True, duration_ms, triggered_by
        )

    def record_tool_call(
        self,
        source_agent: str,
        tool_name: str,
        args: Any,
        result: Any,
        success: bool,
        duration_ms: int,
        triggered_by: int | None = None,
        payload_refs: Sequence[Mapping[str, Any]] | None = None,
    ) -> int:
        fields = {
            "source_agent": _text("source_agent", source_agent),
            "tool_name": _text("tool_name", tool_name),
            "args": args,
            "result": result,
            "payload_refs": _references(payload_refs),
            "success": _typed("success", success, bool),
            "duration_ms": _count("duration_ms", duration_ms),
        }
        cause = _typed("triggered_by", triggered_by, int | None)
        known = NO_VALUES
        if self._project:
            # The project's store may have been removed since, and the journal is not part of it.
            with suppress(KorgError, OSError), self._project as project:
                known = project.secrets.values(Draft(TOOL_CALL, fields))
        return self._journal.append(_stored(fields, known), cause)

    def last_seq_id(self) -> int:
        """0 when the journal is empty."""
        return self._journal.extent()[1]

    def flush(self) -> None:
        """There is never anything to write: every call is on disk when it returns."""

    def __repr__(self) -> str:
        events, last = self._journal.extent()
        return f"<korg_bridge.Bridge events={events} last_seq_id={last}>"


class _Reference(msgspec.Struct):
    sha256: str
    size_bytes: int
    label: str = ""


def _typed(name: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise TypeError(f"{name}: {error}") from None


def _text(name: str, value: str) -> str:
    return str(_typed(name, value, str))


def _count(name: str, value: int) -> int:
    if not 0 <= _typed(name, value, int) < 2**63:
        raise ValueError(f"{name} must be at least 0 and less than 2^63")
    return value


def _references(given: object) -> list[Json]:
    references = _typed("payload_refs", given, list[_Reference] | None) or []
    if any(reference.size_bytes < 0 for reference in references):
        raise TypeError("payload_refs: size_bytes is negative")
    return [msgspec.structs.asdict(reference) for reference in references]


def _stored(fields: Json, known: SecretValues) -> Json:
    redacted: set[str] = set()
    try:
        clean = {name: redact(value, name, redacted, known) for name, value in fields.items()}
        if redacted:
            clean["redacted"] = sorted(redacted)
        return {name: _with_references(values.encode(value)) for name, value in clean.items()}
    except KorgError as error:
        raise TypeError(error.message) from None


def _with_references(value: Any) -> Any:
    """The caller keeps its own blobs, and its readers look for each reference as it was given."""
    match value:
        case {"_pairs": [["_ref", str(name)], ["size_bytes", int(size)]]} | {
            "_pairs": [["size_bytes", int(size)], ["_ref", str(name)]]
        }:
            return {"_ref": name, "size_bytes": size}
        case dict():
            return {key: _with_references(item) for key, item in value.items()}
        case list():
            return [_with_references(item) for item in value]
    return value
