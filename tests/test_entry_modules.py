"""A subpackage's `__init__.py` serves at run time exactly what it shows to a type checker."""

import ast
import importlib
import pkgutil
from pathlib import Path

import pytest

import korg

ROOT = Path(korg.__file__).parents[1]
ENTRIES = [p for p in sorted(ROOT.glob("korg/*/*/__init__.py")) if "lazy_exports" in p.read_text()]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.parent.name)
def test_each_export_is_the_object_that_its_import_names(entry):
    package = importlib.import_module(".".join(entry.parent.relative_to(ROOT).parts))
    modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    nodes = ast.walk(ast.parse(entry.read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.level]
    assert imports
    for node in imports:
        home = importlib.import_module(f".{node.module}", package.__name__)
        for alias in node.names:
            assert alias.name not in modules, "the module of that name would hide it"
            assert getattr(package, alias.name) is getattr(home, alias.name)
    assert not hasattr(package, "not_exported")
