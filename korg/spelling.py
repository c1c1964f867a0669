"""Names on a disk that ignores letter case and Unicode form but keeps both, as a Mac's does.

There one file has many spellings, and korg knows it by the one that its folder lists.
"""

import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

# Gives one text for all the spellings that a disk takes for the same.
Folding = Callable[[str], str]


def folded(text: str) -> str:
    """The `Folding` of a disk that ignores both case and form."""
    return text.lower() if text.isascii() else composed(normalize("NFD", text).casefold())


def composed(text: str) -> str:
    """The `Folding` of a Mac's disk that was formatted to tell case apart."""
    return normalize("NFC", text)


def folding_at(folder: Path) -> Folding | None:
    """How names compare in `folder`, which need not exist. None if only equal bytes are the same.

    It writes nothing, but tries a name in the folder, or else above it, in the other case.
    """
    for each in (folder, *folder.parents):
        with suppress(OSError):
            names = set(os.listdir(each))
            for name in names:
                if name.isascii() and (other := name.swapcase()) not in names:
                    if os.path.lexists(each / other):
                        return folded
                    # A name that has just gone tells nothing.
                    if os.path.lexists(each / name):
                        return composed if sys.platform == "darwin" else None
    return None


def has_other_spellings(path: str) -> bool:
    """Whether something is at `path`, and the disk finds it by another last name too."""
    folder, slash, name = path.rpartition("/")
    return _has_other_spellings(folder + slash, name)


def _has_other_spellings(folder: str, name: str) -> bool:
    if name.isascii():
        return (other := name.swapcase()) != name and _is_same(folder + name, folder + other)
    others = {name.swapcase(), normalize("NFC", name), normalize("NFD", name)}
    others |= {name.encode(errors="surrogatepass").swapcase().decode(errors="surrogatepass")}
    return any(_is_same(folder + name, folder + other) for other in others - {name})


def as_listed(name: str, names: Collection[str]) -> str:
    """The one of a folder's `names` that the disk found for `name`."""
    if name in names:
        return name
    sought = folded(name)
    return next((each for each in names if folded(each) == sought), name)


def is_listed(path: str) -> bool:
    """False if what the disk finds at `path` has its last name in another spelling."""
    folder, name = os.path.split(path)
    with suppress(OSError):
        return not has_other_spellings(path) or as_listed(name, os.listdir(folder)) == name
    return True


def as_on_disk(path: str | Path) -> str:
    """The absolute `path` with each name as its folder lists it, as far as it exists."""
    found = ""
    for name in filter(None, os.fspath(path).split("/")):
        if _has_other_spellings(f"{found}/", name):
            with suppress(OSError):
                name = as_listed(name, os.listdir(f"{found}/"))
        found = f"{found}/{name}"
    return found or "/"


def real_path(path: str | Path) -> Path:
    """The one path of a file or folder, whichever links and spellings `path` takes to it."""
    return Path(as_on_disk(os.path.realpath(path)))


def _is_same(one: str, other: str) -> bool:
    try:
        # Mostly nothing is there, which `access` tells without the cost of an exception.
        is_there = os.access(other, os.F_OK, follow_symlinks=False)
        return is_there and os.path.samestat(os.lstat(other), os.lstat(one))
    except (OSError, ValueError):
        return False
