"""The ways in which a model call fails."""

from collections.abc import Callable
from typing import Literal

from korg.errors import KorgError

Kind = Literal[
    "unreachable",
    "missing_model",
    "bad_key",
    "rate_limited",
    "out_of_quota",
    "overloaded",
    "too_long",
    "no_tools",
    "cut_off",
    "timeout",
    "bad_reply",
    "refused",
]


class ProviderError(KorgError):
    """A model call failed. `retryable` says that the same request may succeed a little later."""

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        *,
        kind: Kind,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, hint)
        self.kind = kind
        self.retryable = retryable
        # Seconds that the server asked us to wait.
        self.retry_after = retry_after


# Told the error, the number of the attempt that failed (from 1) and the seconds until the next.
OnRetry = Callable[[ProviderError, int, float], None]


class PromptTooLong(ProviderError):
    """The request does not fit the model's context. A shorter one may."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint, kind="too_long")


class ToolsUnsupported(ProviderError):
    """The server refused native tools. From now on the model's `takes_tools()` is False."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint, kind="no_tools")
