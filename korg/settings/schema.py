"""Every setting, with its type and default."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

SETTINGS_FILE = "korg.toml"
ACCEPT_FLAG = "--accept-settings"
DEFAULT_MAX_COST = 20

Table = dict[str, Any]
Positive = Annotated[int, Meta(gt=0)]
Natural = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0, le=10**7)]
# Not blank, and on one line: a second line could hold a `!` that nobody sees.
Patterns = tuple[Annotated[str, Meta(pattern=r"\A *\S[^\r\n]*\Z", max_length=1000)], ...]


class Endpoint(Struct, frozen=True):
    base_url: str | None = None
    api_key: str | None = None
    # Ollama only: the context to ask for, in tokens.
    num_ctx: Positive | None = None


class RotatorCandidate(Struct, frozen=True):
    provider: str
    name: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = None


class RotatorSettings(Struct, frozen=True):
    candidates: tuple[RotatorCandidate, ...] = ()


class PersonaSettings(Struct, frozen=True):
    provider: str | None = None
    model: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    max_tokens: Positive | None = None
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
    max_ignored_mb: Natural = 1024
    max_ignored_files: Positive = 25_000
    max_scan_seconds: Seconds | None = None


class StoreSettings(Struct, frozen=True):
    """Sizes are in MiB, for one project's history."""

    warn_mb: Positive = 2048
    max_mb: Positive | None = None
    min_free_mb: Natural = 256
    keep_days: Positive | None = None


class CheckSettings(Struct, frozen=True):
    command: str | None = None
    timeout_seconds: Seconds = 300


class RepairSettings(Struct, frozen=True):
    # How long the repair search may compete with a model. 0 leaves the model alone.
    seconds: Annotated[float, Meta(ge=0, le=10**7)] = 60


class Semantic(Struct, frozen=True):
    model_dir: str | None = None


class Policy(Struct, frozen=True):
    deny_read: Patterns = ()
    deny_write: Patterns = ()
    deny_commands: Patterns = ()
    ask_commands: Patterns = ()
    # Drops the commands that korg asks about by default.
    allow_unsafe_commands: bool = False
    drift_threshold: Annotated[float, Meta(ge=-1, le=1)] | None = None
    block_drift: bool = False
    max_steps: Positive = 5000
    # Each request counts in full, so 200 turns of a long task take up to 20 million.
    max_tokens: Positive = 30_000_000
    # In US dollars at list price. None stands for `DEFAULT_MAX_COST`.
    max_cost: Annotated[float, Meta(gt=0, le=10**6)] | None = None
    max_seconds: Seconds = 4 * 3600
    sandbox: Literal["auto", "require", "off", "bubblewrap", "landlock", "seatbelt", "wasm"] = (
        "auto"
    )
    # Whether a builder's command gets the network when it asks for it, or installs a package.
    network: Literal["ask", "allow", "deny"] = "ask"


class Unaccepted(Struct, frozen=True):
    """What in the project's file counts only once the user accepts it."""

    # The keys that were left out, such as `openai.base_url`.
    ignored: tuple[str, ...] = ()
    # Each key that an acceptance would cover, and its value without secrets.
    shown: tuple[tuple[str, str], ...] = ()
    # The names under which that acceptance is kept.
    digests: tuple[str, ...] = ()


class Settings(Struct, frozen=True):
    default_llm: str = "deterministic"
    default_model: str | None = None
    mode: str = "balanced"
    # With `auto`, the balanced mode neither surveys nor plans a small task.
    planning: Literal["auto", "always"] = "auto"
    ollama: Endpoint = Endpoint()
    openai: Endpoint = Endpoint()
    anthropic: Endpoint = Endpoint()
    grok: Endpoint = Endpoint()
    rotator: RotatorSettings = RotatorSettings()
    personas: dict[str, PersonaSettings] = field(default_factory=dict)
    resilience: Resilience = Resilience()
    snapshot: SnapshotSettings = SnapshotSettings()
    store: StoreSettings = StoreSettings()
    check: CheckSettings = CheckSettings()
    repair: RepairSettings = RepairSettings()
    policy: Policy = Policy()
    semantic: Semantic = Semantic()
    # What was in a file and has no effect, for the user to hear about.
    notices: tuple[str, ...] = ()
    # Those of the notices that are about a file which cannot be used, and about an unknown key.
    unreadable: tuple[str, ...] = ()
    misspelt: tuple[str, ...] = ()
    unaccepted: Unaccepted = Unaccepted()


ENDPOINTS = ("ollama", "openai", "anthropic", "grok")
# The variables that vendors' own tools read a key from, besides `<PROVIDER>_API_KEY`.
VENDOR_KEYS = {"anthropic": "ANTHROPIC_AUTH_TOKEN", "grok": "XAI_API_KEY"}
