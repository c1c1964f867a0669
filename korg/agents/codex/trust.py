"""Codex runs a hook only if `config.toml` holds its hash under a key made of its position:

[hooks.state."/home/me/.codex/hooks.json:pre_tool_use:0:0"]
trusted_hash = "sha256:..."
"""

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from korg.agents.codex.app_server import list_hooks
from korg.agents.identity import fingerprint
from korg.agents.setup.edits import (
    BOM,
    Edit,
    edited_toml,
    is_blank,
    line_end,
    load_toml,
    read_text,
    unusable,
)
from korg.agents.setup.hook_file import HookEntry
from korg.agents.setup.protocol import Receipt
from korg.errors import KorgError

_HASH = "trusted_hash"


class Trust:
    """The trusted hashes in `config.toml`. Changes stay in `text` until `edit` is applied."""

    def __init__(self, hooks_file: Path, receipt: Receipt) -> None:
        self.path = hooks_file.with_name("config.toml")
        self._hooks_file, self._receipt = hooks_file, receipt
        self._before = read_text(self.path)
        self.config = load_toml(self.path, self._before)
        self.text = self._before or ""
        try:
            self._state = {key: {**fields} for key, fields in _state(self.config).items()}
        except (AttributeError, TypeError) as error:
            raise unusable(self.path, "`hooks.state` is not a table of tables") from error

    def edit(self) -> Edit:
        if self.text == (self._before or ""):
            return Edit(self.path, self._before, self._before)
        after = self._receipt.blank.get(self.path.name, "") if is_blank(self.text) else self.text
        return Edit(self.path, self._before, after)

    def is_trusted(self, entry: HookEntry) -> bool:
        known = self._receipt.hashes.get(_fingerprint(entry))
        return known is not None and self._state.get(self._key(entry), {}).get(_HASH) == known

    def is_enabled(self, entry: HookEntry) -> bool:
        return self._state.get(self._key(entry), {}).get("enabled") is not False

    def learn_hashes(self, entries: list[HookEntry]) -> None:
        """Start Codex, and note in the receipt what it says of `entries`."""
        listing = list_hooks(self.path.parent)
        file = self._hooks_file.resolve()
        listed = {h.key: h for h in listing.hooks if Path(h.source_path).resolve() == file}
        self._receipt.source = next((key.rsplit(":", 3)[0] for key in listed), None)
        for entry in entries:
            if self._key(entry) not in listed:
                why = "".join(f": {warning}" for warning in listing.warnings[:1])
                raise KorgError(
                    f"Codex does not see korg's {entry.event} hook{why}.",
                    "Check that Codex is up to date, and that its hooks are switched on.",
                )
            self._receipt.hashes[_fingerprint(entry)] = listed[self._key(entry)].current_hash

    def grant(self, entries: list[HookEntry]) -> None:
        self._drop_korgs(keep={self._key(entry) for entry in entries})
        for entry in entries:
            if not self.is_trusted(entry):
                self._set(self._key(entry), self._receipt.hashes[_fingerprint(entry)])

    def follow(self, removed: list[HookEntry], moves: list[tuple[HookEntry, HookEntry]]) -> None:
        """Forget korg's `removed` entries, and keep the trust of each hook that moved up."""
        for key in map(self._key, removed):
            if key in self._state:
                self._drop(key)
        self._drop_korgs(keep={self._key(old) for old, _ in moves})
        for old, new in ((self._key(old), self._key(new)) for old, new in moves):
            if old != new and old in self._state:
                if new in self._state:
                    self._drop(new)
                self._move(old, new)

    def _key(self, entry: HookEntry) -> str:
        event = re.sub(r"(?<!^)(?=[A-Z])", "_", entry.event).lower()
        return f"{self._receipt.source or self._hooks_file}:{event}:{entry.group}:{entry.index}"

    def _drop_korgs(self, keep: set[str]) -> None:
        for key, fields in list(self._state.items()):
            if key not in keep and fields.get(_HASH) in self._receipt.hashes.values():
                self._drop(key)

    def _set(self, key: str, digest: str) -> None:
        newline, line = line_end(self.text), f"{_HASH} = {_quoted(digest)}"
        table = f"[hooks.state.{_quoted(key)}]{newline}{line}"
        if key in self._state:
            text = re.sub(_table(key), lambda _: table, self.text)
        elif is_blank(self.text):
            text = self.text + table + newline
        else:
            body = self.text.rstrip()
            text = body + newline * 2 + table + self.text.removeprefix(body)
        self._change(text, lambda state: state.setdefault(key, {}).update({_HASH: digest}))

    def _drop(self, key: str) -> None:
        text = re.sub(r"(?:\r?\n){0,2}" + _table(key), "", self.text)
        self._change(text, lambda state: state.pop(key))

    def _move(self, old: str, new: str) -> None:
        text = self.text.replace(_quoted(old), _quoted(new))
        fields = self._state[old]
        self._change(text, lambda state: (state.pop(old), state.update({new: fields})))

    def _change(self, text: str, change: Callable[[Any], object]) -> None:
        """Take `text` if it has the effect of `change` and no other.

        It has where the tables are written as Codex writes them, and then it can be undone to
        the byte. For any other way to write them there is tomlkit, which may move blank lines.
        """
        change(self._state)
        with suppress(tomllib.TOMLDecodeError):
            config = tomllib.loads(text.removeprefix(BOM))
            if _state(config) == self._state and _rest(config) == _rest(self.config):
                self.text = text
                return
        self.text = edited_toml(
            self.text, lambda config: change(config.setdefault("hooks", {}).setdefault("state", {}))
        )


def _state(config: dict[str, Any]) -> Any:
    return config.get("hooks", {}).get("state", {})


def _rest(config: dict[str, Any]) -> dict[str, Any]:
    return config | {"hooks": config.get("hooks", {}) | {"state": None}}


def _table(key: str) -> str:
    return rf'\[hooks\.state\.{re.escape(_quoted(key))}\]\r?\n{_HASH} = "[^"]*"'


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _fingerprint(entry: HookEntry) -> str:
    return fingerprint([entry.event, entry.matcher, entry.fields])
