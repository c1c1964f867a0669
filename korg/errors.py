"""The errors that korg expects. Each says what happened and what to try."""


class KorgError(Exception):
    """Usage, configuration or unreadable input."""

    exit_code = 2

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class Refusal(KorgError):
    """The request was understood, and the answer is no."""

    exit_code = 1
