"""What a session, a prompt or a worker has spent."""

from msgspec import Struct

from korg.history.events import Usage
from korg.text import count


class Counts(Struct):
    """Tool steps, model calls and tokens. Work that a rewind abandoned counts too."""

    # A step counts from its start, so also while it runs, and if it never ends.
    steps: int = 0
    model_calls: int = 0
    usage: Usage = Usage()

    @property
    def tokens(self) -> int | None:
        """All input, cached included, plus output. None if no model call reported any."""
        return self.usage.total

    def in_words(self) -> list[str]:
        return counts_in_words(self.steps, self.model_calls, self.tokens)


def counts_in_words(steps: int, model_calls: int, tokens: int | None) -> list[str]:
    """Such as "3 steps", "2 model calls" and "50,106 tokens"."""
    words = [count(steps, "step")]
    words += [count(model_calls, "model call")] if model_calls else []
    return words if tokens is None else [*words, count(tokens, "token")]
