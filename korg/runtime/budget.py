"""How many steps, tokens and seconds a run may still spend."""

import threading
import time

from korg.settings import Policy
from korg.text import count


class Budget:
    """A step is one model call or one tool call. Tokens are those that the server reported."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self.steps = self.tokens = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def seconds_left(self) -> float:
        return self._policy.max_seconds - self.seconds

    def spend(self, *, steps: int = 0, tokens: int = 0) -> None:
        with self._lock:
            self.steps += steps
            self.tokens += tokens

    def exhausted(self) -> str | None:
        policy = self._policy
        if self.steps >= policy.max_steps:
            return f"The budget of {count(policy.max_steps, 'step')} is used up."
        if self.tokens >= policy.max_tokens:
            return f"The budget of {count(policy.max_tokens, 'token')} is used up."
        if self.seconds_left() <= 0:
            return f"The budget of {policy.max_seconds:g} s is used up."
        return None
