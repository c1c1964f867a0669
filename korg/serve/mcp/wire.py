"""Turns results, errors and argument types into the text and JSON Schema that MCP clients take."""

import json
from typing import Any

import msgspec

from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.text import well_formed

# The patterns are in Python's dialect, and the descriptions are written for programmers.
_DROPPED = ("pattern", "title", "description")


def as_text(value: object) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))


def explained(error: KorgError | OSError) -> str:
    told = (error.message, error.hint) if isinstance(error, KorgError) else (str(error),)
    return well_formed(" ".join(filter(None, told)))


def schema_of(shape: type) -> Json:
    """Without references or nullable types, which some models' APIs refuse."""
    (root,), definitions = msgspec.json.schema_components([shape], ref_template="{name}")

    def plain(schema: Any) -> Json:
        if "$ref" in schema:
            return plain(definitions[schema["$ref"]])
        if "anyOf" in schema:
            return plain(next(each for each in schema["anyOf"] if each.get("type") != "null"))
        kept = {key: value for key, value in schema.items() if key not in _DROPPED}
        if "items" in kept:
            kept["items"] = plain(kept["items"])
        if "properties" in kept:
            kept["properties"] = {name: plain(each) for name, each in kept["properties"].items()}
        return kept

    return plain(root)
