"""Finds the code blocks in a reply's text, and tool calls that were printed instead of made."""

import json
import re
import textwrap
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from korg.runtime.loop.folder import as_shown, split_lines
from korg.runtime.providers import ToolCall

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<mark>`{3,}|~{3,})(?P<info>[^`\n]*)\n?")
_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
PATH = r"(?:[\w@+./-]*[\w-]\.[A-Za-z]\w*|(?:[\w./-]*/)?(?:Makefile|Dockerfile|\.[a-z][\w.]+))"
_LABEL = re.compile(
    rf"[\s#*`/<!>-]*(?:\d+\.\s)?(?:(?:updated |new )?(?:file ?name|file|path)\W{{1,5}}?)?"
    rf"(?<![\w./])({PATH})[\s*`:/>-]*",
    re.IGNORECASE,
)
_INFO_PATH = re.compile(rf"(?:^|[\s:=\"'])({PATH})(?=$|[\s\"'])")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_BY_ARGUMENTS = {("content", "path"): "write_file", ("new", "old", "path"): "edit_file"}
_OBJECT_START = re.compile(r"""\{\s*["']""")
_TOOL_NAME = re.compile(r"""\{\s*["'](?:name|tool)["']\s*:\s*["'](\w+)["']""")


class Block(NamedTuple):
    """A fenced code block. `label` is a path given as its name, `lead` the line before it."""

    code: str
    language: str
    label: str | None
    lead: str
    closed: bool


def parse(text: str) -> tuple[str, list[Block]]:
    """The prose of a reply and its code blocks, without the model's thinking."""
    lines = iter(split_lines(as_shown(_THINKING.sub("", text))))
    prose, blocks, lead = [], [], ""
    for line in lines:
        if opening := _FENCE.fullmatch(line):
            blocks.append(_block(opening, lines, lead))
            lead = ""
        else:
            prose.append(line)
            lead = line.strip()[-300:] or lead
    return "".join(prose), blocks


def _block(opening: re.Match[str], lines: Iterator[str], lead: str) -> Block:
    body, depth = [], 1
    for line in lines:
        fence = _FENCE.fullmatch(line)
        if (
            fence
            and fence["mark"].startswith(opening["mark"])
            and len(fence["indent"]) < len(opening["indent"]) + 4
        ):
            # A fence with a language opens an example inside this block, as in a README.
            depth += 1 if fence["info"].strip() else -1
            if not depth:
                break
        body.append(line.removeprefix(opening["indent"]))
    info = opening["info"].strip()[:300]
    label = _INFO_PATH.search(info) or _LABEL.fullmatch(lead)
    if not label and body and body[0].startswith(("# ", "// ")):
        label = _LABEL.fullmatch(body[0][:300])
        body = body[1:] if label else body
    language = re.split(r"[\s:]", info)[0].lower()
    return Block("".join(body), language, label[1] if label else None, lead, closed=not depth)


def printed_calls(text: str, tools: Collection[str]) -> list[ToolCall]:
    """Calls written as JSON. One that is malformed comes back with `_raw` arguments."""
    prose, blocks = parse(text)
    texts = [b.code for b in blocks if not b.label and b.language in ("", "json", "tool_call")]
    texts = [code for code in texts if textwrap.dedent(code).lstrip().startswith(("{", "[", "<"))]
    return [call for part in [prose, *texts] for call in _calls_in(part, tools)]


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects in a reply, fenced or bare, without the model's thinking."""
    text, decoder, at = _THINKING.sub("", text), json.JSONDecoder(strict=False), 0
    while start := _OBJECT_START.search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.start())
            yield value
        except RecursionError:
            return
        except ValueError:
            at = start.end()


def _calls_in(text: str, tools: Collection[str]) -> Iterator[ToolCall]:
    # Models put real line breaks in JSON strings.
    decoder, at = json.JSONDecoder(strict=False), 0
    while start := _OBJECT_START.search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.start())
            yield from _calls_of(value, tools)
        except RecursionError:
            return
        except ValueError:
            at = start.end()
            if (named := _TOOL_NAME.match(text, start.start())) and named[1] in tools:
                yield ToolCall("", named[1], {"_raw": text[start.start() :]})
                return


def _calls_of(value: Any, tools: Collection[str]) -> Iterator[ToolCall]:
    if not isinstance(value, dict):
        return
    name = value.get("name", value.get("tool"))
    given = [value[key] for key in _ARGUMENT_KEYS if key in value]
    if isinstance(name, str) and given:
        yield ToolCall("", name, _as_arguments(given[0]))
    elif isinstance(name, str) and name in tools:
        yield ToolCall("", name, {k: v for k, v in value.items() if k not in ("name", "tool")})
    elif tool := _BY_ARGUMENTS.get(tuple(sorted(value))):
        yield ToolCall("", tool, value)
    else:
        listed = value.get("tool_calls")
        for inner in listed if isinstance(listed, list) else [value.get("function")]:
            yield from _calls_of(inner, tools)


def _as_arguments(given: Any) -> dict[str, Any]:
    try:
        value = json.loads(given, strict=False) if isinstance(given, str) else given
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"_raw": str(given)}
