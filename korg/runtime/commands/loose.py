"""Small ignored files among the tracked ones, such as compiled translations."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from korg.ledger.redaction import redact_text

MAX_FILE_BYTES = 1 << 20
MAX_BYTES = 16 << 20
MAX_FILES = 2_000

_CREDENTIALS = (
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("*.gpg", "*.asc", "*.age", "*.ovpn", "*.env", "*.tfvars*", "*.tfstate*", "id_*"),
    *("*kubeconfig*", "*service?account*", "*.local", "*.local.*", "local[._]*"),
)
_SECRET_WORD = re.compile(
    r"secret|credential|passw|(?<![a-z])(?:(?:api)?key|token|auth|cookie|private)s?(?![a-z])"
)
# The user's data, and leftovers that could stand in for source.
_UNWANTED = (".*", "*.db", "*.db-*", "*.sqlite*", "*.log", "*.pyc", "*~", "*.bak", "*.orig")


def loose_files(project: Path, ignored: Iterable[str]) -> list[str]:
    """Those of `ignored` that are fit to copy into a worktree, in order, up to the limits."""
    chosen, room = [], MAX_BYTES
    for path, size in islice(_small_files(project, ignored), MAX_FILES):
        if (room := room - size) < 0:
            break
        if not _holds_a_secret(project / path):
            chosen.append(path)
    return chosen


def _small_files(project: Path, paths: Iterable[str]) -> Iterator[tuple[str, int]]:
    for path in paths:
        name = os.path.basename(path).casefold()
        unwanted = any(fnmatchcase(name, pattern) for pattern in (*_CREDENTIALS, *_UNWANTED))
        # Hidden folders hold the settings of the user's tools.
        if unwanted or _SECRET_WORD.search(name) or "/." in f"/{path}":
            continue
        try:
            status = (project / path).lstat()
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
            yield path, status.st_size


def _holds_a_secret(path: Path) -> bool:
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return True
    return "\0" not in text and redact_text(text) != text
