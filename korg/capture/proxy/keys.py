"""The API keys that requests carry, kept in memory only to take them out of what is recorded."""

import re
from typing import Any

from starlette.requests import Request

from korg.ledger.redaction import PLACEHOLDER

_KEY_NAME = re.compile(r"^key$|auth|(api|access|subscription)[-_]?key|token$|secret", re.IGNORECASE)

# Such as `ollama` or `EMPTY`. Removing one would mangle ordinary text.
_STAND_IN = re.compile(r".{0,3}|[A-Za-z]{,7}|[0-9]{,7}")


class Keys:
    def __init__(self) -> None:
        self._keys: list[str] = []

    def learn(self, request: Request) -> None:
        named = [*request.headers.items(), *request.query_params.multi_items()]
        found = {value.rpartition(" ")[2] for name, value in named if _KEY_NAME.search(name)}
        keys = {key for key in found if not _STAND_IN.fullmatch(key)}.union(self._keys)
        # The longest first, as one may contain another.
        self._keys = sorted(keys, key=len, reverse=True)

    def scrub(self, value: Any) -> Any:
        """Works on parsed values, so neither an escape nor a split across events hides a key."""
        if isinstance(value, dict):
            return {self.scrub(name): self.scrub(member) for name, member in value.items()}
        if isinstance(value, list):
            return [self.scrub(member) for member in value]
        if isinstance(value, str):
            for key in self._keys:
                value = value.replace(key, f"{PLACEHOLDER}token]")
        return value
