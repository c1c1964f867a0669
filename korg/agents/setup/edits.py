"""Reading the user's settings files, and edits to them that can be shown before they are made."""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from korg.durable import replace_file
from korg.errors import KorgError
from korg.ledger.redaction import redact_text

BOM = "\ufeff"


def read_text(path: Path) -> str | None:
    """A file's text with its BOM and line ends as they are, or None if there is no such file."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise unusable(path, f"line {line} is not UTF-8") from error
    except OSError as error:
        raise unusable(path, str(error.strerror)) from error


def unusable(path: Path, reason: str) -> KorgError:
    return KorgError(
        f"Cannot use {path}: {reason}.", "korg left it alone. Mend it, and run `korg setup` again."
    )


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def is_blank(text: str) -> bool:
    return not text.removeprefix(BOM).strip()


def load_toml(path: Path, text: str | None) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads((text or "").removeprefix(BOM))
    except tomllib.TOMLDecodeError as error:
        raise unusable(path, f"it is not valid TOML: {error}") from error


def edited_toml(text: str, change: Callable[[Any], object]) -> str:
    """`text` after `change`, which treats the document as a dict. The rest keeps its layout."""
    # `korg status` only reads, and does without this slow import.
    import tomlkit

    document = tomlkit.parse(text.removeprefix(BOM))
    change(document)
    result = tomlkit.dumps(document)
    if line_end(text) == "\r\n":
        result = re.sub(r"\r?\n", "\r\n", result)
    return BOM * text.startswith(BOM) + result


class Edit(NamedTuple):
    """A file's text before and after a change. None stands for no file."""

    path: Path
    before: str | None
    after: str | None
    mode_if_new: int = 0o600

    def __bool__(self) -> bool:
        return self.before != self.after

    def diff(self) -> list[str]:
        before, after = ((text or "").splitlines() for text in (self.before, self.after))
        # Settings hold API keys, also on the line that only gains a comma.
        from difflib import unified_diff

        return list(map(redact_text, unified_diff(before, after, n=0, lineterm="")))[2:]

    def require_writable(self) -> None:
        target = self.path.resolve()
        folder = next(each for each in target.parents if each.exists())
        is_locked = self.before is not None and not target.stat().st_mode & stat.S_IWUSR
        if is_locked or not os.access(folder, os.W_OK):
            raise unusable(self.path, "it is read-only")

    def apply(self) -> None:
        """Writes the file atomically. A symlink stays one, and the mode and owner stay too."""
        if not self:
            return
        if read_text(self.path) != self.before:
            raise KorgError(f"{self.path} has just changed.", "Run `korg setup` again.")
        self.require_writable()
        target = self.path.resolve()
        was = None if self.before is None else target.stat()
        if self.after is None:
            target.unlink()
            return
        replace_file(target, self.after.encode())
        if was:
            with suppress(PermissionError):
                os.chown(target, was.st_uid, was.st_gid)
        target.chmod(stat.S_IMODE(was.st_mode) if was else self.mode_if_new)
