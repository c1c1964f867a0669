"""Where korg keeps things for this user."""

import os
from pathlib import Path

from korg.spelling import real_path


def korg_home() -> Path:
    return real_path(os.path.expanduser(os.environ.get("KORG_HOME") or "~/.korg"))


def user_config_dir() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "korg"
