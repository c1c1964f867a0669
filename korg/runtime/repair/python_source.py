"""Python files, read through `ast`."""

import ast
import warnings
from collections.abc import Iterator

from korg.runtime.repair.python_edits import PythonEdits
from korg.runtime.repair.source import Edit, Region, Text


class PythonSource:
    """Raises `SyntaxError` for a file that this interpreter cannot parse."""

    def __init__(self, path: str, text: Text, in_tests: bool) -> None:
        self.text = text
        # A lone CR ends a line for `ast` but not for an edit, so it must not count as one.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.whole.replace("\r", " "))
        self._edits = PythonEdits(text, tree)
        self._nodes = {
            Region(path, _name(node), owner, _lines(node), _mentions(node), in_tests): node
            for owner, node in _statements(tree.body, "")
        }
        self.regions = list(self._nodes)

    def edits(self, region: Region) -> Iterator[Edit]:
        return self._edits.within(self._nodes[region])

    def accepts(self, edit: Edit) -> bool:
        whole = self.text.whole
        try:
            with warnings.catch_warnings(action="ignore"):
                edited = whole[: edit.start] + edit.new + whole[edit.end :]
                compile(edited, "candidate", "exec", dont_inherit=True)
        except (SyntaxError, RecursionError):
            return False
        return True


def _statements(body: list[ast.stmt], owner: str) -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _statements(node.body, node.name)
        elif not isinstance(node, ast.Import | ast.ImportFrom):
            yield owner, node


def _name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _lines(node: ast.stmt) -> range:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return range(first, (node.end_lineno or node.lineno) + 1)


def _mentions(node: ast.stmt) -> frozenset[str]:
    return frozenset(
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute)
    )
