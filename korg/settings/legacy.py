"""The settings of korg 0.1 that go by another name here, or have no effect."""

from collections.abc import Iterator

import msgspec

from korg.settings.schema import Table

_RENAMED = {
    "security.sandbox_mode": "sandbox",
    "security.allow_unsafe_commands": "allow_unsafe_commands",
    "security.policies.tokens.max_campaign_tokens": "max_tokens",
    "security.policies.paths.blocked_paths": "deny_read",
}
_SANDBOX_MODES = {"strict": "require", "require": "require", "auto": "auto", "off": "off"}


def translate(table: Table) -> list[str]:
    """Move what has a meaning to `[policy]`, whose own keys win. Drop the rest, and name it."""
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
