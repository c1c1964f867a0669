"""Lets a package list what it exports, without loading all of that at start-up.

A subpackage's `__init__.py` is its entry module, the only one that code outside it may import. It
names its exports in ordinary imports under `if TYPE_CHECKING`, which editors and mypy follow. At
run time, a name's module is imported when that name is first used.
"""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING as TYPE_CHECKING

_IMPORT = re.compile(r"from (\.\w+) import (\([^)]*\)|.*)")


def lazy_exports(package: str) -> Callable[[str], object]:
    """The `__getattr__` for an entry module, which serves the names that its source imports."""
    with open(str(sys.modules[package].__file__), encoding="utf-8") as source:
        imports = _IMPORT.findall(source.read())
    homes = {name: module for module, names in imports for name in re.findall(r"\w+", names)}

    def export(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"{package} does not export {name}")
        return getattr(import_module(homes[name], package), name)

    return export
