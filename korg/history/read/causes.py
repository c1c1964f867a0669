"""Lays entries out as the tree that `korg log` prints, each under the entry that caused it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from korg.history.read.entries import Entry
from korg.ledger.events import PROMPT

MAX_DEPTH = 6


@dataclass
class _Node:
    entry: Entry
    # From its root down to its parent.
    above: tuple["_Node", ...]
    children: list["_Node"] = field(default_factory=list)


def causal_rows(entries: Iterable[Entry]) -> Iterator[tuple[str, Entry, Entry | None]]:
    """Each entry with the lines that lead to it, and the entry that it hangs under.

    A tree ends at the next entry whose cause is not in it, so nothing that came after a rewind
    or a hand edit is shown before it.
    """
    roots: list[_Node] = []
    nodes: dict[int | None, _Node] = {}
    for entry in entries:
        cause = nodes.get(entry.parent)
        if cause is None and not (roots and _continues(entry, roots[-1].entry)):
            yield from _rows(roots, "")
            roots, nodes = [], {}
        node = _Node(entry, _place(entry, cause) if cause else ())
        (node.above[-1].children if node.above else roots).append(node)
        nodes[entry.seq] = nodes[(entry.start or entry.event).seq] = node
    yield from _rows(roots, "")


def _continues(entry: Entry, root: Entry) -> bool:
    """Whether `entry` goes on a session whose beginning is not listed."""
    return bool(entry.parent and root.parent) and entry.event.session == root.event.session


def _place(entry: Entry, cause: _Node) -> tuple[_Node, ...]:
    """An agent's next turn, or its retry, stands beside the last one and not under it."""
    above = (*cause.above, cause)
    for node in above:
        if entry.tool != PROMPT and (node.entry.agent, node.entry.tool) == (
            entry.agent,
            entry.tool,
        ):
            return node.above
    return above[:MAX_DEPTH]


def _rows(nodes: list[_Node], lines: str) -> Iterator[tuple[str, Entry, Entry | None]]:
    for node in nodes:
        if node.above:
            fork, onward = ("└ ", "  ") if node is nodes[-1] else ("├ ", "│ ")
            yield lines + fork, node.entry, node.above[-1].entry
            yield from _rows(node.children, lines + onward)
        else:
            yield "", node.entry, None
            yield from _rows(node.children, "")
