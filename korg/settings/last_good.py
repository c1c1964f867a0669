"""Keeps the rules that each settings file had when it could last be used."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from korg.durable import replace_file
from korg.home import korg_home
from korg.settings.schema import Settings, Table

# Hooks need no other table, and the others can hold secrets.
_KEPT = ("policy", "snapshot", "store")


class LastGood(Struct):
    rules: Table = {}
    # The unknown keys that the file had even then.
    unknown: list[str] = []


def last_good(path: Path) -> LastGood:
    try:
        last = msgspec.json.decode(_place(path).read_bytes(), type=LastGood)
        msgspec.convert(last.rules, Settings)
    except (OSError, msgspec.DecodeError):
        return LastGood()
    return last


def remember(path: Path, table: Table, unknown: list[str], last: LastGood) -> None:
    """Keeps the rules in `table`, unless they are `last`. A failure leaves the earlier ones."""
    rules = {}
    for name in _KEPT:
        known = getattr(Settings(), name).__struct_fields__
        if own := {key: value for key, value in table.get(name, {}).items() if key in known}:
            rules[name] = own
    now = LastGood(rules, unknown if rules else [])
    if now != last and os.path.isdir(korg_home()):
        with suppress(OSError):
            replace_file(_place(path), msgspec.json.encode(now))


def _place(path: Path) -> Path:
    return korg_home() / "settings" / f"{hashlib.sha256(os.fsencode(path)).hexdigest()}.json"
