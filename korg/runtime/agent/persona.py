"""Personas, and all other wording that a model sees: data files in `prompts/`."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from korg.errors import KorgError
from korg.runtime.providers.base import ToolSpec


@dataclass(frozen=True)
class Persona:
    name: str
    prompt: str
    # The system prompt for a model that makes no tool calls.
    plain_prompt: str
    tools: tuple[str, ...]

    def tool_specs(self) -> list[ToolSpec]:
        told = _data("tools")
        return [
            ToolSpec(name, told[name]["description"], {"type": "object"} | told[name]["parameters"])
            for name in self.tools
        ]


def load_persona(name: str) -> Persona:
    try:
        data = _data(name)
        return Persona(name, data["prompt"], data["plain_prompt"], tuple(data["tools"]))
    except (FileNotFoundError, KeyError) as error:
        raise KorgError(f"There is no persona `{name}`.", "The builder is `benjamin`.") from error


def say(key: str, **values: object) -> str:
    template: str = _data("wording")[key]
    return template.format(**values)


@cache
def _data(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "prompts" / f"{name}.toml").read_text("utf-8"))
