"""JSON with comments, edited in place. Removing what was appended gives back the same bytes,
but for the white space in a list or object that was empty."""

import json
import re
from collections.abc import Iterator
from typing import Any

import tree_sitter_json
from tree_sitter import Language, Node, Parser

from korg.agents.setup.edits import BOM, line_end

# The keys and indexes that lead to a value.
Place = tuple[str | int, ...]

_LANGUAGE = Language(tree_sitter_json.language())


class JsonText:
    """Raises `json.JSONDecodeError`, which names the line and column, for an invalid text."""

    def __init__(self, text: str) -> None:
        self.bom = BOM if text.startswith(BOM) else ""
        self._load(text.removeprefix(BOM).encode())
        self._newline = line_end(text)
        indented = re.search(r'\n([ \t]+)"', text)
        self._indent = indented[1] if indented else "  "

    def __str__(self) -> str:
        return self.bom + self._data.decode()

    def get(self, place: Place) -> Any:
        value = self.value
        for step in place:
            value = value[step]
        return value

    def source(self, place: Place) -> str:
        return self._data[slice(*self._node(place).byte_range)].decode()

    def comment_lines(self, place: Place | None = None) -> list[int]:
        within = self._root if place is None else self._node(place)
        return [self._data.count(b"\n", 0, each.start_byte) + 1 for each in _comments(within)]

    def replace(self, place: Place, source: str) -> None:
        self._splice((*self._node(place).byte_range, source))

    def append(self, place: Place, value: Any, key: str | None = None) -> None:
        """Add one line to the end of a list, or under `key` to an object."""
        container = self._node(place)
        items, (last, closing) = _items(container), container.children[-2:]
        label, end = "" if key is None else f"{json.dumps(key)}: ", self._end(last)
        added, outer = label + json.dumps(value, ensure_ascii=False), self._margin(container)
        is_flat = self._on_one_line(container.start_byte, closing.start_byte)
        own_line = items and not self._on_one_line(container.start_byte, items[-1].start_byte)
        lead = self._newline + (self._margin(items[-1]) if own_line else outer + self._indent)
        if items:
            comma = (items[-1].end_byte, items[-1].end_byte, ",")
            self._splice(comma, (end, end, (" " if is_flat else lead) + added))
        elif self._on_one_line(end, closing.start_byte):
            self._splice((end, closing.start_byte, lead + added + self._newline + outer))
        else:
            self._splice((end, end, lead + added))

    def remove(self, place: Place) -> None:
        """Take out a value with its key, its comma and the white space before it."""
        container = self._node(place[:-1])
        item, parts = self._item(container, place[-1]), container.children
        position = parts.index(item)
        commas = [part for part in parts[position:] if part.type == ","][:1]
        commas = commas or [part for part in parts if part.type == ","][-1:]
        previous, start = parts[position - 1], self._end(parts[position - 1])
        line_goes_on = not re.match(rb"[ \t,]*\r?\n", self._data[item.end_byte :])
        if self._data.startswith(b"//", previous.start_byte) and line_goes_on:
            # The rest of the line would become part of the comment.
            start = item.start_byte
        spans = sorted([(start, item.end_byte), *(comma.byte_range for comma in commas)])
        self._splice(*((first, last, "") for first, last in spans))

    def _load(self, data: bytes) -> None:
        self._data, self._root = data, Parser(_LANGUAGE).parse(data).root_node
        plain = bytearray(data)
        for comment in _comments(self._root):
            span = slice(*comment.byte_range)
            plain[span] = re.sub(rb"[^\n]", b" ", data[span])
        self.value: Any = json.loads(plain.decode())
        if self._root.has_error:
            # Python also reads NaN and Infinity, which no client does.
            text = plain.decode()
            found = re.search(r"NaN|Infinity", text)
            raise json.JSONDecodeError("Not a JSON value", text, found.start() if found else 0)

    def _splice(self, *spans: tuple[int, int, str]) -> None:
        data = self._data
        for start, end, text in reversed(spans):
            data = data[:start] + text.encode() + data[end:]
        self._load(data)

    def _node(self, place: Place) -> Node:
        node = _items(self._root)[0]
        for step in place:
            item = self._item(node, step)
            node = item.child_by_field_name("value") or item
        return node

    def _item(self, container: Node, step: str | int) -> Node:
        if isinstance(step, int):
            return _items(container)[step]
        # Of two equal keys, the last counts.
        pairs = reversed(_items(container))
        return next(pair for pair in pairs if json.loads(pair.children[0].text or b"") == step)

    def _end(self, node: Node) -> int:
        """The grammar counts the CR of a line's end as part of a comment."""
        return node.end_byte - self._data.endswith(b"\r", 0, node.end_byte)

    def _on_one_line(self, start: int, end: int) -> bool:
        return b"\n" not in self._data[start:end]

    def _margin(self, node: Node) -> str:
        line = self._data[: node.start_byte].rpartition(b"\n")[2]
        return line.removesuffix(line.lstrip()).decode()


def _items(container: Node) -> list[Node]:
    return [child for child in container.named_children if child.type != "comment"]


def _comments(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type == "comment":
            yield node
        waiting += reversed(node.children)
