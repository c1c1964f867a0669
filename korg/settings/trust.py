"""A project's korg.toml comes with a clone, so it gets no key, loosens no policy and sets
no limit on history.
"""

import math
from collections.abc import Iterator

from korg.settings.schema import DEFAULT_MAX_COST, ENDPOINTS, SETTINGS_FILE, Table

_PATH_LISTS = ("deny_read", "deny_write")
_LISTS = (*_PATH_LISTS, "deny_commands", "ask_commands")
_BUDGETS = ("max_steps", "max_tokens", "max_seconds")
# What is nowhere weaker than `auto`. Landlock is, where bubblewrap works.
_ABOVE_AUTO = ("require", "bubblewrap", "seatbelt", "wasm")
_NETWORK = ("allow", "ask", "deny")
# Any other provider is an outside agent, which runs commands outside the sandbox.
_MODEL_PROVIDERS = ("deterministic", "rotator", *ENDPOINTS)
_LIMITS = (
    ("store", "max_mb"),
    ("store", "min_free_mb"),
    ("store", "keep_days"),
    ("snapshot", "max_scan_seconds"),
)


def tighten(project: Table, user: Table) -> list[str]:
    """Leave in `project` only what tightens the policy of `user`, and say what was dropped."""
    theirs, own = project.get("policy", {}), user.get("policy", {})
    looser = [key for key, value in theirs.items() if _loosens(key, value, own)]
    for key in looser:
        del theirs[key]
    dropped = [f"`{key}`" for key in looser]
    for key in _LISTS:
        patterns = theirs.get(key, [])
        exceptions = [p for p in patterns if key in _PATH_LISTS and p.startswith("!")]
        dropped += [f"`{pattern}` in `{key}`" for pattern in exceptions]
        # The last pattern that matches decides, so the project's also outweigh the user's `!`.
        theirs[key] = own.get(key, []) + [p for p in patterns if p not in exceptions]
    if own.get("block_drift") and project.pop("semantic", None):
        dropped.append("`[semantic]`")
    personas = [(persona, "provider") for persona in project.get("personas", {}).values()]
    for table, key in [(project, "default_llm"), *personas]:
        if table.get(key) and table[key] not in _MODEL_PROVIDERS:
            dropped.append(f"choice of `{table.pop(key)}`")
    if not dropped:
        return []
    return [
        f"The project's {SETTINGS_FILE} can only tighten your policy, so korg ignores its "
        f"{', '.join(dropped)}."
    ]


def _loosens(key: str, value: float | str, own: Table) -> bool:
    if key in _BUDGETS:
        return bool(value > own.get(key, math.inf))
    match key:
        case "max_cost":
            return bool(value > own.get(key, DEFAULT_MAX_COST))
        case "sandbox":
            chosen = own.get(key, "auto")
            return chosen not in (value, "off") and not (chosen == "auto" and value in _ABOVE_AUTO)
        case "network":
            return _NETWORK.index(str(value)) < _NETWORK.index(own.get(key, "ask"))
        case "allow_unsafe_commands":
            return bool(value and not own.get(key))
        case "block_drift":
            return bool(own.get(key) and not value)
        case "drift_threshold":
            # The default depends on the measure, so no number is known to be above it.
            return bool(value < own.get(key, math.inf if own.get("block_drift") else -math.inf))
    return False


def withhold_limits(project: Table) -> list[str]:
    """Take out of `project` what would drop history or stop snapshots, and say so."""
    dropped = [f"`{key}`" for table, key in _LIMITS if key in project.get(table, {})]
    for table, key in _LIMITS:
        project.get(table, {}).pop(key, None)
    if not dropped:
        return []
    return [
        f"Only your own {SETTINGS_FILE} can limit history, so korg ignores the project's "
        f"{', '.join(dropped)}."
    ]


def withhold_keys(table: Table, project: Table, trusted: Table, flag: str | None) -> Iterator[str]:
    """Leave a host that only the project names with the project's own key, and say so."""
    for name in ENDPOINTS:
        url = table.get(name, {}).get("base_url")
        own = trusted.get(name, {})
        if url not in (None, own.get("base_url"), flag) and "api_key" in own:
            table[name] = table[name] | {"api_key": project[name].get("api_key")}
            yield (
                f"Your {name} API key is not sent to {url}, which only the project's "
                f"{SETTINGS_FILE} names; pass --base-url if you trust it."
            )
