"""Finds the names that a Python name may have been written in place of."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, cached_property

from korg.runtime.repair.common_mistakes import opposites

_RECEIVERS = {"self", "cls", "_"}


class _Variables:
    """A function's variables, each with the line that first binds it."""

    def __init__(self, scope: ast.stmt) -> None:
        self.bound: dict[str, int] = {}
        self.read: set[str] = set()
        for node in ast.walk(scope):
            match node:
                case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                    if name not in _RECEIVERS:
                        self.bound[name] = min(node.lineno, self.bound.get(name, node.lineno))
                case ast.Name(id=name):
                    self.read.add(name)


class Neighbours:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._variables_in = cache(_Variables)

    def of(self, node: ast.Name | ast.Attribute, scope: ast.stmt) -> Iterator[tuple[str, float]]:
        """Other names that could stand at `node`, with their odds."""
        if isinstance(node, ast.Attribute):
            yield from ((other, 0.8) for other in opposites(node.attr))
            if isinstance(node.value, ast.Name):
                yield from _share(0.3, node.attr, self._attributes[node.value.id])
            return
        variables = self._variables_in(scope)
        for other in opposites(node.id):
            if other in variables.bound or other in self._globals or hasattr(builtins, other):
                yield other, 1.0
        if node.id in self._globals and node.id not in variables.bound:
            yield from _share(0.2, node.id, self._globals)
        elif node.id in variables.bound or not (
            node.id in _RECEIVERS or node.id in self._imported or hasattr(builtins, node.id)
        ):
            earlier = {name for name, line in variables.bound.items() if line <= node.lineno}
            reading = isinstance(node.ctx, ast.Load)
            for other, odds in _share(0.6 if reading else 0.1, node.id, earlier):
                # A variable that nothing reads was probably meant to be read somewhere.
                yield other, odds * (10 if reading and other not in variables.read else 1)

    @cached_property
    def _attributes(self) -> dict[str, set[str]]:
        seen = defaultdict(set)
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                seen[node.value.id].add(node.attr)
        return seen

    @cached_property
    def _globals(self) -> set[str]:
        names = set()
        for node in self._tree.body:
            match node:
                case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                    names.add(name)
        return names

    @cached_property
    def _imported(self) -> set[str]:
        """Imports and classes: known names that are seldom confused with a variable."""
        return {
            getattr(node, "asname", None) or node.name.partition(".")[0]
            for node in ast.walk(self._tree)
            if isinstance(node, ast.alias | ast.ClassDef)
        }


def _share(odds: float, name: str, others: set[str]) -> Iterator[tuple[str, float]]:
    """Divide `odds` among the names most like `name`, the likest getting most."""
    likeness = {
        other: 0.3 + SequenceMatcher(None, name, other).quick_ratio() ** 2
        for other in sorted(others - {name})
    }
    total = sum(likeness.values())
    for other in sorted(likeness, key=lambda other: -likeness[other])[:16]:
        yield other, odds * likeness[other] / total
