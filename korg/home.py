"""Where korg keeps things for this user."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from korg.spelling import real_path


def korg_home() -> Path:
    named = os.path.expanduser(os.environ.get("KORG_HOME") or "~/.korg")
    # Each hook asks many times. The last answer holds while it is the same folder, unmoved.
    with suppress(OSError):
        now = os.stat(named)
        known = _resolved(named, now.st_dev, now.st_ino, now.st_ctime_ns)
        if os.path.samestat(now, os.lstat(known)):
            return known
    return real_path(named)


@lru_cache(maxsize=1)
def _resolved(named: str, *stamp: int) -> Path:
    return real_path(named)


def user_config_dir() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "korg"
