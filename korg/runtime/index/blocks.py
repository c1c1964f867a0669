"""Cuts a file into blocks: its definitions, and the stretches between them."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from korg.runtime.loop import DEFINITION, first_line, parse_python

_STRETCH = 40


class CodeBlock(NamedTuple):
    # Empty for a stretch between definitions.
    name: str
    # Both lines belong to it, and the file's first is 1.
    first: int
    last: int


def blocks_of(lines: list[str], language: str) -> list[CodeBlock]:
    """The blocks in the file's order. A class comes before its methods, and spans them."""
    if language == "python" and (tree := parse_python("\n".join(lines))):
        named = list(_parsed(tree.body, ""))
    else:
        named = list(_indented(lines)) if language else []
    return sorted([*named, *_stretches(lines, named)], key=lambda block: (block.first, -block.last))


def own_texts(lines: list[str], blocks: list[CodeBlock]) -> list[str]:
    """Each block's lines without those of the blocks inside it."""
    owners = {at: block for block in blocks for at in range(block.first - 1, block.last)}
    return [
        "\n".join(lines[at] for at in range(block.first - 1, block.last) if owners[at] is block)
        for block in blocks
    ]


def _parsed(body: list[ast.stmt], owner: str) -> Iterator[CodeBlock]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield CodeBlock(owner + node.name, first_line(node), node.end_lineno or node.lineno)
            if isinstance(node, ast.ClassDef):
                yield from _parsed(node.body, f"{owner}{node.name}.")


def _indented(lines: list[str]) -> Iterator[CodeBlock]:
    for at, line in enumerate(lines):
        if found := DEFINITION.match(line):
            yield CodeBlock(found["name"], at + 1, _end(lines, at, len(found["indent"])) + 1)


def _end(lines: list[str], start: int, indent: int) -> int:
    """A definition holds the deeper lines after it, and the brackets at its own depth."""
    last = start
    for at in range(start + 1, len(lines)):
        if not (code := lines[at].lstrip()):
            continue
        depth = len(lines[at]) - len(code)
        continues = code[0] in "{})]" or code.rstrip() in ("end", "where")
        if depth < indent or (depth == indent and not continues):
            break
        last = at
    return last


def _stretches(lines: list[str], named: list[CodeBlock]) -> Iterator[CodeBlock]:
    """The lines outside definitions, so that constants and prose can be searched too."""
    taken = {number for block in named for number in range(block.first, block.last + 1)}
    first = last = 0
    for number, line in enumerate(lines, 1):
        if first and (number in taken or number - first >= _STRETCH):
            yield CodeBlock("", first, last)
            first = 0
        if number not in taken and line.strip():
            first, last = first or number, number
    if first:
        yield CodeBlock("", first, last)
