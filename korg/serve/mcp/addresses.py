"""The resources' URIs, and why one is refused."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from mcp import MCPError
from mcp.types import INVALID_PARAMS

from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.text import one_line

PREFIX = "korg://local/"


def refusal(
    uri: str, reason: str, message: str, code: int = INVALID_PARAMS, **more: object
) -> MCPError:
    return MCPError(code, one_line(message, 600), {"reason": reason, "uri": uri} | more)


@dataclass(frozen=True)
class Address:
    uri: str
    # The path, with its variable as the template has it.
    template: str
    variable: str
    query: dict[str, str]

    def refusal(self, reason: str, message: str) -> MCPError:
        return refusal(self.uri, reason, message)

    @property
    def seq(self) -> int:
        return self._number(self.variable, "bad_seq_id")

    @property
    def cursor(self) -> int | None:
        given = self.query.get("cursor")
        return None if given is None else self._number(given, "bad_seq_id")

    def limit(self, default: int, most: int) -> int:
        given = self.query.get("limit")
        return default if given is None else max(1, min(self._number(given, "bad_limit"), most))

    @property
    def sha256(self) -> str:
        if not re.fullmatch("[0-9a-fA-F]{64}", self.variable):
            raise self.refusal("bad_sha256", "A blob's name is 64 hex digits.")
        return self.variable.lower()

    def _number(self, digits: str, reason: str) -> int:
        if not re.fullmatch("[0-9]{1,20}", digits):
            raise self.refusal(reason, f"`{digits}` is not a whole number.")
        return min(int(digits), MAX_SAFE_INTEGER)


def parse(uri: str, templates: list[str]) -> Address:
    if not uri.startswith("korg://"):
        raise refusal(uri, "bad_scheme", f"A korg URI starts with {PREFIX}.")
    place, _, query = uri.removeprefix("korg://").partition("?")
    ledger, _, path = place.partition("/")
    if ledger != "local":
        reason = "unknown_ledger" if ledger else "missing_ledger"
        raise refusal(uri, reason, f"The only ledger is {PREFIX}.")
    if not (path := path.strip("/")):
        raise refusal(uri, "empty_path", f"Name a resource, such as {PREFIX}ledger/recent.")
    for template in templates:
        # A sub-agent's name holds a slash, which a client may leave as it is.
        pattern = re.sub(r"\{\w+\}", "([^/]+)", template.replace("{source_agent}", "(.+)"))
        if found := re.fullmatch(pattern, path):
            return Address(uri, template, unquote("".join(found.groups())), dict(parse_qsl(query)))
    raise refusal(uri, "no_such_resource", f"There is no resource {path}.")
