"""What the user asked of a run. It is recorded with the prompt, so that a resume can go on."""

from typing import Literal

from msgspec import Struct


class Order(Struct, frozen=True, kw_only=True):
    task: str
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
