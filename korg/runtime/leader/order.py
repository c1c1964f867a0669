"""What the user asks of a run, and whether that can be done."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from korg.errors import KorgError
from korg.history.control import resolve_mode
from korg.runtime.checks import detect_check
from korg.runtime.protocol import PERSONAS
from korg.runtime.providers import client_of, is_model, model_of, refuse_diversion, validate_model
from korg.runtime.sandbox import backend_named, choose_sandbox, require_consent
from korg.settings import Settings


class Order(Struct, frozen=True, kw_only=True):
    """What the user asked of a run. It is the `args` of the prompt, where a resume finds it."""

    task: str = field(name="prompt")
    kind: Literal["campaign", "run-once"] = "campaign"
    mode: str | None = None
    preview: bool = False
    speculative: bool = False
    # Land even when there is no check to run.
    unchecked: bool = False
    # Land even when the check passes only with the changed tests.
    allow_test_changes: bool = False
    # The --provider, --model and --base-url flags.
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None


def check_order(
    order: Order, settings: Settings, root: Path, agreed: bool, check: str | None, inherits: bool
) -> None:
    """Refuse what cannot work, or may not, before anything is recorded.

    `agreed` says that the user lets a model's commands run without a sandbox. `check` is None if
    it has yet to be detected. A run that `inherits` a model's work runs that, even with no model.
    """
    if not order.task.strip():
        raise KorgError("The task is empty.", 'Say what to do: korg --goal "Fix the failing test"')
    for persona in dict.fromkeys(PERSONAS.values()):
        refuse_diversion(settings, persona)
    client, model = client_of(settings, "benjamin"), model_of(settings, "benjamin")[1]
    if order.model and not (order.provider or client) and model is None:
        raise KorgError(
            f"No provider is set for the model {order.model}.",
            "Add one, such as --provider ollama.",
        )
    if order.base_url and client == settings.default_llm:
        raise KorgError(
            f"--base-url has no effect on {client}.", "Set the address in its own settings."
        )
    resolve_mode(order.mode)
    sandbox = choose_sandbox(settings.policy, None, client=client)
    if sandbox and not backend_named(sandbox).runs_programs:
        # Whether this one can be used depends on the project.
        sandbox = choose_sandbox(settings.policy, root, check or detect_check(root), client)
    if client and order.kind == "run-once" and settings.policy.deny_read and not sandbox:
        raise KorgError(
            f"Without the sandbox, the paths of `deny_read` cannot be hidden from {client} in "
            "your own folder.",
            "Use `korg --goal`, which works on a copy. `korg doctor` says how to get a sandbox.",
        )
    for persona in dict.fromkeys(PERSONAS.values()):
        validate_model(settings, persona)
    if inherits or any(is_model(settings, persona) for persona in PERSONAS.values()):
        require_consent(settings.policy, sandbox, agreed)
