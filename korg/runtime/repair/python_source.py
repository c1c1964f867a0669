"""Reads Python files with `ast`, and proposes single edits to them."""

import ast
import builtins
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import combinations, pairwise

from korg.runtime.loop import first_line
from korg.runtime.repair.common_mistakes import OPERATORS, next_numbers, opposites
from korg.runtime.repair.source import Edit, Region, Text

Node = ast.expr | ast.stmt

# Between two operands lie only brackets, space, comments and the operator.
_OPERATOR = re.compile(r"#.*|(is +not\b|not +in\b|[a-z]+|[-+*/%&|^<>=!@]+)")
_NEVER_EDITED = ("annotation", "returns")
_MAYBE_NUMBER = ast.Name | ast.Attribute | ast.Call | ast.BinOp | ast.Subscript


class PythonSource:
    """Raises `SyntaxError` for a file that this interpreter cannot parse."""

    def __init__(self, path: str, text: Text, in_tests: bool) -> None:
        self.text = text
        # A lone CR ends a line for `ast` but not for an edit, so it must not count as one.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.whole.replace("\r", " "))
        self._neighbours = Neighbours(tree)
        self._nodes = {
            Region(path, _name(node), owner, _lines(node), _mentions(node), in_tests): node
            for owner, node in _statements(tree.body, "")
        }
        self.regions = list(self._nodes)

    def accepts(self, edit: Edit) -> bool:
        whole = self.text.whole
        try:
            with warnings.catch_warnings(action="ignore"):
                edited = whole[: edit.start] + edit.new + whole[edit.end :]
                compile(edited, "candidate", "exec", dont_inherit=True)
        except (SyntaxError, RecursionError):
            return False
        return True

    def edits(self, region: Region) -> Iterator[Edit]:
        scope = self._nodes[region]
        for node in _code(scope):
            yield from self._operators(node)
            yield from self._off_by_one(node)
            yield from self._swaps(node)
            yield from self._negations(node)
            yield from self._names(node, scope)

    def _operators(self, node: Node) -> Iterator[Edit]:
        for left, right in pairwise(_operands(node)):
            start, end = self._operator(left, right)
            for new, odds in OPERATORS.get(self.text.whole[start:end], {}).items():
                # `"%d" % n` formats: it is no arithmetic.
                if not (_is_string(left) and isinstance(node, ast.BinOp)):
                    yield Edit(start, end, new, odds)
        if isinstance(node, ast.Assign) and len(node.targets) == 1:
            start, end = self._operator(node.targets[0], node.value)
            yield Edit(start, end, "+=", 0.04)

    def _off_by_one(self, node: Node) -> Iterator[Edit]:
        match node:
            case ast.Constant(value=int() | float()):
                for number in next_numbers(self._code(node)):
                    yield self._replace(node, number, 0.5)
            case ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant(value=1)):
                start, _ = self._operator(node.left, node.right)
                kept = self.text.whole[self._span(node)[0] : start].rstrip()
                yield self._replace(node, kept, 1.0)
        for bound, odds in _bounds(node):
            if isinstance(bound, _MAYBE_NUMBER) and not re.search(r"[-+] 1$", self._code(bound)):
                for step in (" + 1", " - 1"):
                    yield self._replace(bound, self._code(bound) + step, odds)

    def _swaps(self, node: Node) -> Iterator[Edit]:
        match node:
            case ast.BinOp(op=op) if not _is_string(node.left):
                # The node's own span takes in the brackets around each operand.
                start, end = self._span(node)
                before, after = self._operator(node.left, node.right)
                left = self.text.whole[start:before].rstrip()
                right = self.text.whole[after:end].lstrip()
                odds = 0.5 if isinstance(op, ast.Sub | ast.Div | ast.FloorDiv) else 0.15
                yield self._swap((start, start + len(left)), (end - len(right), end), odds)
            case ast.Call(args=parts) | ast.Tuple(elts=parts) if len(parts) <= 6:
                for (i, one), (j, other) in combinations(enumerate(parts), 2):
                    odds = 0.1 if _is_string(one) or _is_string(other) else 0.4
                    yield self._swap(self._span(one), self._span(other), odds / (j - i) ** 2)
            case ast.IfExp():
                yield self._swap(self._span(node.body), self._span(node.orelse), 0.3)

    def _negations(self, node: Node) -> Iterator[Edit]:
        match node:
            case ast.UnaryOp():
                yield self._replace(node, re.sub(r"^(not|.) *", "", self._code(node)), 0.8)
            case ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test):
                yield from self._negate([test], 0.5)
            case ast.BoolOp():
                yield from self._negate(node.values, 0.3)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                yield from self._negate([t for loop in node.generators for t in loop.ifs], 0.5)
            case ast.Return(value=ast.Name() | ast.Call() | ast.Attribute() as value):
                yield from self._negate([value], 0.05)
                yield self._replace(value, "-" + self._code(value), 0.03)

    def _negate(self, tests: list[ast.expr], odds: float) -> Iterator[Edit]:
        for test in tests:
            if isinstance(test, _MAYBE_NUMBER):
                yield self._replace(test, "not " + self._code(test), odds)
            elif isinstance(test, ast.BoolOp):
                yield self._replace(test, f"not ({self._code(test)})", odds / 3)

    def _names(self, node: Node, scope: ast.stmt) -> Iterator[Edit]:
        match node:
            case ast.Name() | ast.Attribute():
                name = node.id if isinstance(node, ast.Name) else node.attr
                _, end = self._span(node)
                for new, odds in self._neighbours.of(node, scope):
                    yield Edit(end - len(name), end, new, odds)
            case ast.Constant(value=bool()) | ast.Break() | ast.Continue():
                for new in opposites(self._code(node)):
                    yield self._replace(node, new, 0.6)

    def _span(self, node: Node) -> tuple[int, int]:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, utf8_column: int) -> int:
        before = self.text.lines[line - 1].encode()[:utf8_column].decode()
        return self.text.start_of(line) + len(before)

    def _code(self, node: Node) -> str:
        return self.text.whole[slice(*self._span(node))]

    def _operator(self, left: Node, right: Node) -> tuple[int, int]:
        gap = _OPERATOR.finditer(self.text.whole, self._span(left)[1], self._span(right)[0])
        return next(found.span() for found in gap if found[1])

    def _replace(self, node: Node, new: str, odds: float) -> Edit:
        return Edit(*self._span(node), new, odds)

    def _swap(self, one: tuple[int, int], other: tuple[int, int], odds: float) -> Edit:
        whole = self.text.whole
        new = whole[slice(*other)] + whole[one[1] : other[0]] + whole[slice(*one)]
        return Edit(one[0], other[1], new, odds)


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
    return range(first_line(node), (node.end_lineno or node.lineno) + 1)


def _mentions(node: ast.stmt) -> frozenset[str]:
    return frozenset(
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute)
    )


def _code(scope: ast.AST) -> Iterator[Node]:
    """Every node but f-strings, annotations and assertions, which are checks themselves."""
    waiting = [scope]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.JoinedStr | ast.Assert):
            continue
        if isinstance(node, Node):
            yield node
        skipped = [getattr(node, field, None) for field in _NEVER_EDITED]
        waiting.extend(child for child in ast.iter_child_nodes(node) if child not in skipped)


def _operands(node: Node) -> list[ast.expr]:
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.BoolOp():
            return node.values
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.AugAssign():
            return [node.target, node.value]
    return []


def _bounds(node: Node) -> list[tuple[ast.expr | None, float]]:
    """The expressions in `node` that may lack a `+ 1` or a `- 1`, with the odds of that."""
    match node:
        case ast.Call(func=ast.Name(id="range")):
            return [(bound, 0.6) for bound in node.args]
        case ast.Call(func=ast.Name(id="len")):
            return [(node, 0.25)]
        case ast.Slice():
            return [(node.lower, 0.5), (node.upper, 0.5)]
        case ast.Subscript():
            return [(node.slice, 0.2)]
        case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq()]):
            return [(side, 0.05) for side in _operands(node)]
        case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.Return(value=value):
            return [(value, 0.15 if isinstance(value, ast.BinOp) else 0.04)]
        case ast.Call(args=parts) | ast.Tuple(elts=parts):
            return [(part, 0.03) for part in parts]
    return []


def _is_string(node: ast.expr) -> bool:
    constant = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return constant or isinstance(node, ast.JoinedStr)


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
