"""korg's entries among the hooks of a settings file. The three clients share one layout:

{"hooks": {EVENT: [{"hooks": [{"type": "command", "command": ..., "timeout": ...}]}]}}
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from korg.capture.hooks import EVENTS
from korg.capture.resident import client as resident_client
from korg.capture.setup.clients import Client
from korg.capture.setup.edits import is_blank, line_end, unusable
from korg.capture.setup.jsontext import JsonText, Place
from korg.ledger.untrusted import as_list

# Not a script's path: where that is gone Python exits with 2, which would deny every call.
_CLIENT = [
    "-S",
    "-I",
    "-c",
    "import sys; sys.path.append(sys.argv[1]); import client; client.main()",
]
_FOLDER = os.path.dirname(resident_client.__file__)


@dataclass(frozen=True)
class HookEntry:
    event: str
    group: int
    index: int
    matcher: Any
    fields: dict[str, Any]

    @property
    def place(self) -> Place:
        return ("hooks", self.event, self.group, "hooks", self.index)

    @property
    def command(self) -> str:
        return str(self.fields.get("command", ""))

    @property
    def is_global(self) -> bool:
        return self.command.endswith(" --global")

    def is_korgs(self, client: Client) -> bool:
        try:
            program, *words = _words(self.command.removesuffix(" --global"))
        except ValueError:
            return False
        by_hand = os.path.basename(program) == "korg" and words == ["hook", client.name]
        installed = words[:-2] == _CLIENT and words[-1] == client.name
        return by_hand or installed or words == [*resident_client.DIRECT, client.name]


def hook_command(client: Client, everywhere: bool) -> str:
    # Not resolved: a virtualenv's interpreter is a symlink to one that has no korg.
    program = [sys.executable, *_CLIENT, _FOLDER]
    command = shlex.join([*program, client.name, *["--global"] * everywhere])
    if client.denies_on_127:
        # With `exec`, the process that the client kills at a timeout is the hook itself.
        return f"test -x {shlex.quote(sys.executable)} && exec {command}"
    return command


def is_of_this_installation(command: str) -> bool:
    program, *words = _words(command)
    return program == sys.executable and (words[: len(_CLIENT)] != _CLIENT or _FOLDER in words)


def missing_interpreter(command: str) -> str | None:
    program = _words(command)[0]
    return program if os.path.isabs(program) and not os.path.exists(program) else None


def _words(command: str) -> list[str]:
    """Those of the hook itself, without the check that its interpreter exists."""
    words = shlex.split(command)
    return words[5:] if words[:2] + words[3:5] == ["test", "-x", "&&", "exec"] else words


def parse(client: Client, text: str | None) -> JsonText:
    """A missing or blank file has no settings yet."""
    if text is None or is_blank(text):
        text = (text or "").strip() + "{}" + line_end(text or "")
    try:
        settings = JsonText(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        reason = error.msg.removesuffix(" at")
        raise unusable(client.settings, f"it is not valid JSON at {place} ({reason})") from error
    except RecursionError as error:
        raise unusable(client.settings, "it is nested too deeply") from error
    if not isinstance(settings.value, dict):
        raise unusable(client.settings, "it does not hold a JSON object")
    hooks = settings.value.get("hooks", {})
    if not isinstance(hooks, dict):
        raise unusable(client.settings, "`hooks` is not an object")
    for event in EVENTS[client.name]:
        if not isinstance(hooks.get(event, []), list):
            raise unusable(client.settings, f"`hooks.{event}` is not a list")
    return settings


def require_readable(client: Client, settings: JsonText) -> None:
    """A client runs no hook from a file that it cannot read, and need not say so."""
    if settings.bom and not client.reads_bom:
        reason = f"it begins with a byte order mark, so {client.title} does not read it"
        raise unusable(client.settings, reason)
    if not client.reads_comments and (lines := settings.comment_lines()):
        reason = f"line {lines[0]} has a comment, so {client.title} does not read the file"
        raise unusable(client.settings, reason)


def all_entries(settings: JsonText) -> Iterator[HookEntry]:
    for event, groups in settings.value.get("hooks", {}).items():
        for number, group in _objects(groups):
            for index, fields in _objects(group.get("hooks")):
                yield HookEntry(event, number, index, group.get("matcher"), fields)


def korg_entries(client: Client, settings: JsonText) -> list[HookEntry]:
    return [entry for entry in all_entries(settings) if entry.is_korgs(client)]


def empty_places(client: Client, settings: JsonText) -> dict[str, str]:
    """The source of each empty list or object that `install` would fill, by its name."""
    hooks = settings.value.get("hooks")
    places: list[Place] = [("hooks", e) for e in EVENTS[client.name] if (hooks or {}).get(e) == []]
    if hooks == {} or not settings.value:
        places.append(("hooks",) if settings.value else ())
    return {_name(place): settings.source(place) for place in places}


def install(client: Client, settings: JsonText, command: str, empty: dict[str, str]) -> None:
    """One entry for each event. In one that is there already, only the command changes.

    A new one goes last, because Codex knows the user's trusted hooks by their positions.
    """
    kept: dict[str, HookEntry] = {}
    entries = korg_entries(client, settings)
    for entry in entries:
        if entry.event in EVENTS[client.name]:
            kept.setdefault(entry.event, entry)
    for entry in reversed(entries):
        if entry is not kept.get(entry.event):
            _remove(settings, entry, empty)
        elif entry.command != command:
            settings.replace((*entry.place, "command"), json.dumps(command, ensure_ascii=False))
    if "hooks" not in settings.value:
        settings.append((), {}, "hooks")
    for event in EVENTS[client.name]:
        hook = {"type": "command", "command": command, "timeout": _timeout(client, event)}
        if event not in settings.value["hooks"]:
            settings.append(("hooks",), [{"hooks": [hook]}], event)
        elif event not in kept:
            settings.append(("hooks", event), {"hooks": [hook]})


def uninstall(client: Client, settings: JsonText, empty: dict[str, str]) -> None:
    """`empty` is what `empty_places` gave before the entries went in."""
    for entry in reversed(korg_entries(client, settings)):
        _remove(settings, entry, empty)


def _remove(settings: JsonText, entry: HookEntry, empty: dict[str, str]) -> None:
    """Also whatever was there only to hold the entry, unless it has a comment in it."""
    settings.remove(entry.place)
    group = entry.place[:3]
    if settings.get((*group, "hooks")) or settings.comment_lines(group):
        return
    settings.remove(group)
    for place in (group[:2], group[:1], ()):
        if settings.get(place):
            return
        if was := empty.get(_name(place)):
            if _squeezed(was) == _squeezed(settings.source(place)):
                settings.replace(place, was)
            return
        if not place or settings.comment_lines(place):
            return
        settings.remove(place)


def _timeout(client: Client, event: str) -> int:
    # Codex allows no more at the end of a session, and warns of an entry that asks for it.
    seconds = 3 if (client.name, event) == ("codex", "SessionEnd") else 60
    return seconds * client.second


def _objects(items: Any) -> list[tuple[int, dict[str, Any]]]:
    numbered = enumerate(as_list(items))
    return [(number, item) for number, item in numbered if isinstance(item, dict)]


def _name(place: Place) -> str:
    return ".".join(map(str, place))


def _squeezed(source: str) -> str:
    return re.sub(r"\s", "", source)
