"""Lets a package list what it exports, without loading all of that at start-up.

A subpackage's `__init__.py` is its entry module, the only one that code outside it may import. It
names its exports in ordinary imports under `if TYPE_CHECKING`, which editors and mypy follow. At
run time, a name's module is imported when that name is first used.
"""

import sys
from importlib import import_module

# A command that a fork runs imports this module, and has no time for `typing` or `re`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def lazy_exports(package: str) -> "Callable[[str], object]":
    """The `__getattr__` for an entry module, which serves the names that its source imports."""
    with open(str(sys.modules[package].__file__), encoding="utf-8") as source:
        imports = source.read().split("    from .")[1:]
    homes: dict[str, str] = {}
    for statement in imports:
        module, _, rest = statement.partition(" import ")
        names = rest[1:].partition(")")[0] if rest[0] == "(" else rest.partition("\n")[0]
        homes |= dict.fromkeys(names.replace(",", " ").split(), f".{module}")

    def export(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"{package} does not export {name}")
        return getattr(import_module(homes[name], package), name)

    return export
