"""Settings: flags, then the environment, then the project's korg.toml, then the user's."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from korg.errors import KorgError
from korg.home import user_config_dir

SETTINGS_FILE = "korg.toml"

Table = dict[str, Any]
Positive = Annotated[int, Meta(gt=0)]
Natural = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0, le=10**7)]


class Endpoint(Struct, frozen=True):
    base_url: str | None = None
    api_key: str | None = None
    # Ollama only: the context to ask for, in tokens.
    num_ctx: Positive | None = None


class PersonaSettings(Struct, frozen=True):
    provider: str | None = None
    model: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    max_tokens: Positive = 4096
    # For each of its workers. The default is in the persona's prompt file.
    max_steps: Positive | None = None


class Resilience(Struct, frozen=True):
    max_retries: Natural = 3
    initial_delay_ms: Natural = 500
    max_delay_ms: Natural = 5000
    # How long a model server may stay silent. A local model on a CPU needs minutes.
    timeout_seconds: Seconds = 300
    # How long a worker may give no sign of life before it is replaced.
    silence_seconds: Seconds = 60


class SnapshotSettings(Struct, frozen=True):
    include: tuple[str, ...] = (".env", ".env.*")
    max_file_mb: Positive = 100


class CheckSettings(Struct, frozen=True):
    command: str | None = None
    timeout_seconds: Seconds = 300


class Semantic(Struct, frozen=True):
    model_dir: str | None = None


class Policy(Struct, frozen=True):
    deny_read: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    deny_commands: tuple[str, ...] = ()
    ask_commands: tuple[str, ...] = ()
    drift_threshold: float | None = None
    block_drift: bool = False
    max_steps: Positive = 2000
    max_tokens: Positive = 1_000_000
    max_seconds: Seconds = 1800
    sandbox: Literal["auto", "require", "off"] = "auto"


class Settings(Struct, frozen=True):
    default_llm: str = "deterministic"
    default_model: str | None = None
    mode: str = "balanced"
    ollama: Endpoint = Endpoint()
    openai: Endpoint = Endpoint()
    anthropic: Endpoint = Endpoint()
    grok: Endpoint = Endpoint()
    personas: dict[str, PersonaSettings] = field(default_factory=dict)
    resilience: Resilience = Resilience()
    snapshot: SnapshotSettings = SnapshotSettings()
    check: CheckSettings = CheckSettings()
    policy: Policy = Policy()
    semantic: Semantic = Semantic()
    # What was in a file and has no effect, for the user to hear about.
    notices: tuple[str, ...] = ()


ENDPOINTS = ("ollama", "openai", "anthropic", "grok")


def load_settings(
    root: Path,
    *,
    provider: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    check: str | None = None,
) -> Settings:
    notices: list[str] = []
    user = _read(user_config_dir() / SETTINGS_FILE, notices)
    project = _read(root / SETTINGS_FILE, notices)
    overrides = _merged(
        _environment(),
        _given({"default_llm": provider, "default_model": model, "check": {"command": check}}),
    )
    table = _merged(_merged(user, project), overrides)
    chosen = table.get("default_llm")
    if base_url and chosen in ENDPOINTS:
        table[chosen] = table.get(chosen, {}) | {"base_url": base_url}

    trusted = _merged(user, overrides)
    for name in ENDPOINTS:
        url = table.get(name, {}).get("base_url")
        own = trusted.get(name, {})
        if url not in (None, own.get("base_url"), base_url) and "api_key" in own:
            # A project's file comes with a clone: a host that it names gets only its own key.
            table[name] = table[name] | {"api_key": project[name].get("api_key")}
            notices.append(
                f"Your {name} API key is not sent to {url}, which only the project's "
                f"{SETTINGS_FILE} names; pass --base-url if you trust it."
            )
    return msgspec.convert(table | {"notices": notices}, Settings)


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `20m`, `8h` or `2d`."""
    found = re.fullmatch(r"(\d{1,7}(?:\.\d+)?)([smhd]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise KorgError(f"`{text}` is not a length of time.", "Write it as 90s, 20m or 8h.")
    return float(found[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]]


def _read(path: Path, notices: list[str]) -> Table:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        known = msgspec.to_builtins(msgspec.convert(table, Settings))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, msgspec.ValidationError) as error:
        raise KorgError(
            f"Cannot use {path}: {error}.",
            "It must be TOML in UTF-8; docs/settings.md lists the keys.",
        ) from error
    notices.extend(f"{path}: korg has no setting `{key}`." for key in _unknown(table, known))
    return table


def _unknown(table: Table, known: Table, prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if key not in known:
            yield prefix + key
        elif isinstance(value, dict):
            yield from _unknown(value, known[key], f"{prefix}{key}.")


def _environment() -> Table:
    get = os.environ.get
    endpoints = {
        name: {
            "api_key": get(f"{name.upper()}_API_KEY"),
            "base_url": get(f"{name.upper()}_BASE_URL"),
        }
        for name in ENDPOINTS
    }
    return _given(
        {"default_llm": get("KORG_DEFAULT_LLM"), "default_model": get("KORG_MODEL")}
        | {"mode": get("KORG_MODE"), "semantic": {"model_dir": get("KORG_EMBEDDING_MODEL_DIR")}}
        | endpoints
    )


def _given(table: Table) -> Table:
    return {k: _given(v) if isinstance(v, dict) else v for k, v in table.items() if v}


def _merged(base: Table, over: Table) -> Table:
    return base | {
        key: _merged(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in over.items()
    }
