"""Where each client keeps its hooks, and what it accepts there."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from korg.errors import KorgError


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    settings: Path
    # A second, in the unit of its timeouts.
    second: int = 1
    reads_comments: bool = False
    reads_bom: bool = False
    # Whether it takes the shell's 127, for a program that is gone, as a denial.
    denies_on_127: bool = False

    def is_installed(self) -> bool:
        return self.settings.parent.is_dir() or shutil.which(self.name) is not None


def known_clients() -> list[Client]:
    claude = _folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"
    codex = _folder("CODEX_HOME", "~/.codex") / "hooks.json"
    gemini = _folder("GEMINI_CLI_HOME", "~") / ".gemini" / "settings.json"
    return [
        Client("claude", "Claude Code", claude, reads_bom=True),
        Client("codex", "Codex", codex),
        Client(
            "gemini", "Gemini CLI", gemini, second=1000, reads_comments=True, denies_on_127=True
        ),
    ]


def client_named(name: str) -> Client:
    for client in known_clients():
        if client.name == name:
            return client
    raise KorgError(
        f"korg has no hooks for `{name}`.",
        "Name claude, codex or gemini. `korg proxy` records other agents.",
    )


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()
