"""Changing a TOML file without disturbing the rest of it."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from korg.agents.setup.edits import BOM, line_end, unusable


def load(path: Path, text: str | None) -> dict[str, Any]:
    try:
        return tomllib.loads((text or "").removeprefix(BOM))
    except tomllib.TOMLDecodeError as error:
        raise unusable(path, f"it is not valid TOML: {error}") from error


def edited(text: str, change: Callable[[Any], object]) -> str:
    """`change` gets the document, which it treats as a dict."""
    # `korg status` only reads, and does without this slow import.
    import tomlkit

    document = tomlkit.parse(text.removeprefix(BOM))
    change(document)
    result = tomlkit.dumps(document)
    if line_end(text) == "\r\n":
        result = re.sub(r"\r?\n", "\r\n", result)
    return BOM * text.startswith(BOM) + result
