"""Where korg keeps things for this user."""

import os
from pathlib import Path


def korg_home() -> Path:
    return Path(os.environ.get("KORG_HOME") or "~/.korg").expanduser().resolve()


def user_config_dir() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "korg"
