"""A model's commands run without a sandbox only if the user has said so."""

from korg.errors import KorgError
from korg.home import user_config_dir
from korg.runtime.sandbox.choosing import usual_obstacle
from korg.settings import SETTINGS_FILE, Policy


class NoSandbox(KorgError):
    """Raised before anything has run, so a caller that can ask the user may try again."""


def require_consent(policy: Policy, sandbox: str | None, agreed: bool) -> None:
    """Refuse to go on without a `sandbox`, unless the user has `agreed` or switched it off.

    A project's file cannot switch it off, as it can only tighten the policy.
    """
    if not (sandbox or agreed or policy.sandbox == "off"):
        reason, fix = usual_obstacle()
        raise NoSandbox(
            f"No sandbox works here, so a model's commands could do all that you can. {reason}",
            f'{fix} To run unconfined, set `sandbox = "off"` under [policy] in '
            f"{user_config_dir() / SETTINGS_FILE}, or KORG_SANDBOX_MODE=off.",
        )
