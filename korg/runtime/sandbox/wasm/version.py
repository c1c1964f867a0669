"""Whether a project allows the one version of Python that the WASM sandbox has."""

import re
import tomllib
from pathlib import Path

_MINOR = 14


def other_python(project: Path) -> str | None:
    """A clause, if the project's `requires-python` rules that version out."""
    file = project / "pyproject.toml"
    # A link may lead to what the sandbox hides.
    if file.is_symlink() or not file.is_file():
        return None
    try:
        wanted = str(tomllib.loads(file.read_text("utf-8-sig"))["project"]["requires-python"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    for operator, minor, patch in re.findall(r"([<>=~]=?)\s*3\.(\d+)(\.[\d*]+)?", wanted):
        is_exact = operator == "==" or (operator == "~=" and patch)
        lowest = int(minor) if is_exact or operator[0] in ">~" else 0
        highest = int(minor) if is_exact or operator[0] == "<" else _MINOR
        if operator == "<" and patch in ("", ".0"):
            highest -= 1
        if not lowest <= _MINOR <= highest:
            return f"the project requires Python {wanted}, and the sandbox has 3.{_MINOR}"
    return None
