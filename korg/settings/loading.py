"""Merges the two settings files, the environment and the flags, and reads lengths of time."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec

from korg.checkouts import in_main_checkout
from korg.errors import KorgError
from korg.home import user_config_dir
from korg.settings.acceptance import withhold_unaccepted
from korg.settings.last_good import last_good, remember
from korg.settings.schema import (
    ENDPOINTS,
    SETTINGS_FILE,
    VENDOR_KEYS,
    Policy,
    Settings,
    SnapshotSettings,
    Table,
)
from korg.settings.trust import tighten, withhold_keys, withhold_limits

# The settings of korg 0.1 that go by another name here.
_RENAMED = {
    "security.sandbox_mode": "sandbox",
    "security.allow_unsafe_commands": "allow_unsafe_commands",
    "security.policies.tokens.max_campaign_tokens": "max_tokens",
    "security.policies.paths.blocked_paths": "deny_read",
}
_SANDBOX_MODES = {"strict": "require"} | {
    mode: mode for mode in get_args(Policy.__annotations__["sandbox"])
}


def load_settings(
    root: Path,
    *,
    provider: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    check: str | None = None,
    forgiving: bool = False,
) -> Settings:
    """With `forgiving`, a typo is no error, and leaves the file's last good rules in force."""
    notices: list[str] = []
    typos: dict[str, list[str]] = {"unreadable": [], "misspelt": []}
    user = _rules_of(user_config_dir() / SETTINGS_FILE, notices, typos, forgiving)
    user = _merged(_vendor_variables(), user)
    project = _rules_of(_project_file(root), notices, typos, forgiving)
    notices += [*typos["unreadable"], *typos["misspelt"]]
    notices += tighten(project, user) + withhold_limits(project)
    flags = _given({"default_llm": provider, "default_model": model, "check": {"command": check}})
    overrides = _merged(_environment(notices, forgiving), flags)
    waiting = withhold_unaccepted(project, user, overrides, base_url, notices)
    table = _merged(_merged(user, project), overrides)
    _keep_default_includes(table.get("snapshot", {}))
    chosen = table.get("default_llm")
    if base_url and chosen in ENDPOINTS:
        table[chosen] = table.get(chosen, {}) | {"base_url": base_url}
    elif base_url and chosen == "rotator":
        notices.append("--base-url has no effect on the rotator; each candidate has its own.")
    notices += withhold_keys(table, project, _merged(user, overrides), base_url)
    return msgspec.convert(table | typos | waiting | {"notices": notices}, Settings)


def _project_file(root: Path) -> Path:
    """A linked worktree that has no file of its own takes the main checkout's."""
    main = None if os.path.lexists(root / SETTINGS_FILE) else in_main_checkout(root)
    return (main or root) / SETTINGS_FILE


def _rules_of(path: Path, notices: list[str], typos: Table, forgiving: bool) -> Table:
    """The file's table. If `forgiving`, it has the rules as well that a typo took out of it."""
    try:
        table, unknown = _read(path, notices)
    except (KorgError, OSError) as error:
        if not forgiving:
            raise
        rules = last_good(path).rules
        outcome = "Its last good rules stay in force." if rules else "None of its rules applies."
        cause = error.message if isinstance(error, KorgError) else f"Cannot read {path}: {error}."
        typos["unreadable"].append(f"{cause} {outcome}")
        return rules
    typos["misspelt"] += [f"{path}: korg has no setting `{key}`." for key in unknown]
    if forgiving:
        last = last_good(path)
        # A rule that went as an unknown key came was misspelt, and not removed.
        if {*unknown} - {*last.unknown} and (whole := _merged(last.rules, table)) != table:
            typos["misspelt"].append("Hooks keep its last good rules in force.")
            table, unknown = whole, last.unknown
        remember(path, table, unknown, last)
    return table


def _read(path: Path, notices: list[str]) -> tuple[Table, list[str]]:
    """The file's table, and the keys in it that korg does not know."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        import tomllib

        table = tomllib.loads(text)
        idle = _translate_legacy(table)
        known = msgspec.to_builtins(msgspec.convert(table, Settings))
    except (FileNotFoundError, NotADirectoryError):
        return {}, []
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise KorgError(
            f"Cannot use {path}: {error}.",
            "It must be TOML in UTF-8; docs/settings.md lists the keys.",
        ) from error
    if idle:
        notices.append(f"{path}: these settings of korg 0.1 have no effect: {', '.join(idle)}.")
    return table, list(_unknown(table, known))


def _keep_default_includes(snapshot: Table) -> None:
    """`include` adds to the default patterns. Only a `!` takes one back."""
    defaults, given = [*SnapshotSettings().include], snapshot.get("include", [])
    if given[: len(defaults)] != defaults:
        snapshot["include"] = defaults + given


def _unknown(table: Table, known: Table, prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if key not in known:
            yield prefix + key
        elif isinstance(value, dict):
            yield from _unknown(value, known[key], f"{prefix}{key}.")
        elif isinstance(value, list):
            for item, known_item in zip(value, known[key], strict=True):
                if isinstance(item, dict):
                    yield from _unknown(item, known_item, f"{prefix}{key}.")


def _environment(notices: list[str], forgiving: bool) -> Table:
    get = os.environ.get
    table: Table = {
        "default_llm": get("KORG_DEFAULT_LLM"),
        "default_model": get("KORG_MODEL"),
        "mode": get("KORG_MODE"),
        "planning": get("KORG_PLANNING"),
        "semantic": {"model_dir": get("KORG_EMBEDDING_MODEL_DIR")},
        "security": {"sandbox_mode": get("KORG_SANDBOX_MODE")},
    }
    for name in ENDPOINTS:
        table[name] = {key: get(f"{name}_{key}".upper()) for key in ("api_key", "base_url")}
    table = _given(table)
    if seconds := get("KORG_REPAIR_SECONDS", "").strip():
        table["repair"] = {"seconds": 0 if seconds == "0" else parse_duration(seconds)}
    if unsafe := get("KORG_ALLOW_UNSAFE_COMMANDS"):
        table["security"]["allow_unsafe_commands"] = unsafe.lower() in ("1", "true")
    if _translate_legacy(table):
        wrong = f"KORG_SANDBOX_MODE cannot be `{get('KORG_SANDBOX_MODE')}`."
        if not forgiving:
            raise KorgError(wrong, f"Unset it, or use one of: {', '.join(_SANDBOX_MODES)}.")
        notices.append(wrong)
    return table


def _vendor_variables() -> Table:
    """What the user has set for the vendors' own tools. korg's settings come before it."""
    table = {name: {"api_key": os.environ.get(each)} for name, each in VENDOR_KEYS.items()}
    if host := os.environ.get("OLLAMA_HOST", "").strip().strip("\"'"):
        table["ollama"] = {"base_url": _ollama_url(host)}
    return _given(table)


def _ollama_url(host: str) -> str:
    """The address in OLLAMA_HOST, where the scheme, the host and the port are each optional."""
    scheme, _, rest = host.rpartition("://")
    place, slash, path = rest.partition("/")
    if place.count(":") > 1 and "[" not in place and "@" not in place:
        place = f"[{place}]"
    if not scheme and not re.search(r":\d+$", place):
        place += ":11434"
    # These tell the server to listen everywhere, and are no address to connect to.
    place = re.sub(r"^(?:0\.0\.0\.0|\[::\]|)(?=:\d+$|$)", "127.0.0.1", place)
    return f"{scheme or 'http'}://{place}{slash}{path}"


def _given(table: Table) -> Table:
    return {k: _given(v) if isinstance(v, dict) else v for k, v in table.items() if v}


def _merged(base: Table, over: Table) -> Table:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both else value
    return merged


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `20m`, `8h` or `2d`."""
    found = re.fullmatch(r"(\d{1,7}(?:\.\d+)?)([smhd]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise KorgError(f"`{text}` is not a length of time.", "Write it as 90s, 20m or 8h.")
    return float(found[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]]


def _translate_legacy(table: Table) -> list[str]:
    """Moves korg 0.1's settings to `[policy]`, whose own keys win. Names those with no effect."""
    idle = []
    old = dict(_flat(table.pop("security", {}), "security"))
    resilience = table.get("resilience")
    if isinstance(resilience, dict) and resilience.pop("enable_semantic_cache", None) is not None:
        idle.append("resilience.enable_semantic_cache")
    policy = table["policy"] = msgspec.convert(table.get("policy", {}), Table)
    for key, value in old.items():
        name = _RENAMED.get(key)
        if name == "sandbox":
            value = _SANDBOX_MODES.get(str(value).lower())
        if name is None or value is None:
            idle.append(key)
        elif isinstance(value, list) and isinstance(policy.get(name), list):
            policy[name] = value + policy[name]
        else:
            policy.setdefault(name, value)
    return idle


def _flat(value: object, key: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}")
    else:
        yield key, value
