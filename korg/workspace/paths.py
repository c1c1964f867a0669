"""Works with project-relative paths, such as "src/main.py". The project's own folder is ""."""

from collections.abc import Container


def split(path: str) -> tuple[str, str]:
    parent, _, name = path.rpartition("/")
    return parent, name


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parents(path: str) -> list[str]:
    """The folders above `path`, outermost first, without the project's own."""
    found = []
    while path := split(path)[0]:
        found.append(path)
    return found[::-1]


def covers(listed: Container[str], path: str) -> bool:
    """Whether `listed`, where folders end in "/", names `path` or a folder above it."""
    return path in listed or any(f"{folder}/" in listed for folder in parents(path))
