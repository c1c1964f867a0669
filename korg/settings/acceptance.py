"""Holds back a project's choice of models, and its lesser protection, until the user accepts them.

What is accepted is the values of those keys, so it holds in a fork and in a folder that has moved.
The models are accepted as one: without its `base_url`, a provider is another server.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from korg.durable import replace_file
from korg.home import korg_home
from korg.patterns import lazy_regex
from korg.settings.schema import (
    ACCEPT_FLAG,
    ENDPOINTS,
    SETTINGS_FILE,
    RotatorCandidate,
    Settings,
    SnapshotSettings,
    Table,
)

ACCEPT_HINT = f"`korg setup {ACCEPT_FLAG}` shows these settings and accepts them."

Key = tuple[str, ...]

_PASSWORD = lazy_regex(r"(?<=://)[^/?#\\]*@")


def withhold_unaccepted(
    project: Table, user: Table, overrides: Table, flag_url: str | None, notices: list[str]
) -> Table:
    """Takes out of `project` what waits to be accepted. Returns the fields of `Settings` for it."""
    chosen = overrides.get("default_llm") or project.get("default_llm") or user.get("default_llm")
    settled = (chosen, "base_url") if flag_url else None
    shown: dict[str, str] = {}
    digests, ignored = [], []
    for group in (dict(_models(project)), dict(_protection(project))):
        waiting = [
            key
            for key, value in group.items()
            if key != settled and _at(overrides, key) is None and _matters(key, value, user)
        ]
        if not waiting:
            continue
        digest = hashlib.sha256(json.dumps(sorted(group.items()), sort_keys=True).encode())
        if os.path.exists(_mark(digest.hexdigest())):
            continue
        digests.append(digest.hexdigest())
        # The user sees all that the acceptance covers, also what a flag outweighs today.
        shown |= {".".join(key): _shown(key[-1], value) for key, value in group.items()}
        for key in waiting:
            ignored.append(".".join(key))
            value = _at(project, key[:-1]).pop(key[-1])
            if key[-1] == "include":
                project["snapshot"]["include"] = [each for each in value if not _excludes(each)]
    _add_includes(project, user)
    if ignored:
        names = ("`!` in `snapshot.include`" if "include" in k else f"`{k}`" for k in ignored)
        notices.append(
            f"You have not accepted the project's {SETTINGS_FILE}, so korg ignores its "
            f"{', '.join(names)}. {ACCEPT_HINT}"
        )
    return {"unaccepted": {"ignored": ignored, "shown": [*shown.items()], "digests": digests}}


def accept(settings: Settings) -> None:
    """Accepts the values that `settings` held back, whatever the file says by now."""
    for digest in settings.unaccepted.digests:
        replace_file(_mark(digest), b"")


def _models(project: Table) -> Iterator[tuple[Key, Any]]:
    """The keys that say which model reads the code. A key also chooses whose account gets it."""
    keys: list[Key] = [("default_llm",), ("default_model",), ("semantic", "model_dir")]
    keys += [(name, key) for name in ENDPOINTS for key in ("base_url", "api_key")]
    for name in project.get("personas", {}):
        keys += [("personas", name, "provider"), ("personas", name, "model")]
    yield from ((key, value) for key in keys if (value := _at(project, key)) is not None)
    if candidates := _at(project, ("rotator", "candidates")):
        known = RotatorCandidate.__struct_fields__
        yield ("rotator", "candidates"), [{k: c[k] for k in known if k in c} for c in candidates]


def _protection(project: Table) -> Iterator[tuple[Key, Any]]:
    for key, value in project.get("snapshot", {}).items():
        if key in SnapshotSettings.__struct_fields__ and (
            key != "include" or any(map(_excludes, value))
        ):
            yield ("snapshot", key), value


def _matters(key: Key, value: Any, user: Table) -> bool:
    """Whether the value may send code elsewhere, or protect less, than the user's settings do."""
    own = _at(user, key)
    if key[0] == "snapshot" and isinstance(value, int | float):
        # Each number under `[snapshot]` is a limit on what is stored.
        return bool(value < (getattr(SnapshotSettings(), key[1]) if own is None else own))
    return value != own and (key[-1], value) not in (
        ("default_llm", "deterministic"),
        ("provider", "deterministic"),
    )


def _add_includes(project: Table, user: Table) -> None:
    """The project's patterns add to the user's. An empty list takes none away."""
    if "include" in (theirs := project.get("snapshot", {})):
        theirs["include"] = [*user.get("snapshot", {}).get("include", ()), *theirs["include"]]


def _excludes(pattern: str) -> bool:
    return any(line.lstrip("\ufeff \t").startswith("!") for line in pattern.splitlines())


def _at(table: Table, key: Key) -> Any:
    found: Any = table
    for name in key:
        found = found.get(name) if found else None
    return found


def _shown(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_shown(name, each) for each in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} = {_shown(key, each)}' for key, each in value.items())}}}"
    return "(hidden)" if name == "api_key" else _PASSWORD.sub("(hidden)@", json.dumps(value))


def _mark(digest: str) -> Path:
    return korg_home() / "settings" / f"{digest}.accepted"
