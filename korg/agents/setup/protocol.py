"""The `setup` part of an agent: the file edits that install korg's hook and take it out again."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from korg.agents.protocol import Part
from korg.agents.setup.edits import Edit, is_blank
from korg.agents.setup.hook_line import hook_command

HookState = Literal["ok", "missing", "untrusted", "failing"]


class Receipt(msgspec.Struct):
    """What korg remembers of a client's settings: enough to undo its edits, and no values."""

    # The names of the files that were blank, with their text, or did not exist, with None.
    blank: dict[str, str | None] = {}
    made_folder: bool = False
    # How many folders above that one korg made too.
    made_above: int = 0
    # Outlives the hooks, so that `korg status` misses them in every project.
    everywhere: bool = False
    # By its place in the file: the source of each empty list or object that korg filled.
    empty: dict[str, str] = {}
    # The keys that korg added beside the hooks.
    added: list[str] = []
    # For a client that must trust hooks: its name for the file, and its hash for each entry.
    source: str | None = None
    hashes: dict[str, str] = {}

    def note_if_blank(self, path: Path, text: str | None) -> None:
        self.blank.pop(path.name, None)
        if text is None or is_blank(text):
            self.blank[path.name] = text


class Installed(NamedTuple):
    """korg's hook commands in a client's settings, and whether the client will run them."""

    commands: set[str]
    state: HookState = "ok"
    detail: str = ""


class Setup(Part, ABC):
    """No method writes a file. One that plans edits notes in the receipt how to undo them.

    Each raises `KorgError` for settings that it cannot use.
    """

    # The file that holds the hooks, from the agent's settings folder.
    file: str
    # Whether the client runs a hook only after the user has trusted it.
    needs_trust = False

    @property
    def path(self) -> Path:
        return self.agent.folder / self.file

    def is_client_installed(self) -> bool:
        import shutil

        return self.agent.folder.is_dir() or shutil.which(self.agent.name) is not None

    def command(self, everywhere: bool) -> str:
        """The shell command that the client runs for each event, with its JSON on stdin."""
        on_fault = self.agent.no_objection
        if not on_fault and (key := self.agent.hooks.message_key):
            on_fault = json.dumps({key: "korg is not recording. Run korg doctor."})
        return hook_command(self.agent.name, everywhere, on_fault)

    @abstractmethod
    def install(self, command: str, receipt: Receipt) -> list[Edit]:
        """The edits after which the client runs `command`, and no other hook of korg's."""

    @abstractmethod
    def remove(self, receipt: Receipt) -> list[Edit]:
        """The edits that take korg's hooks out, and keep all else."""

    @abstractmethod
    def inspect(self, receipt: Receipt) -> Installed:
        """Reads the client's settings. It does not start the client."""

    def trust(self, receipt: Receipt) -> list[Edit]:
        """The edits that make the client trust the installed hooks. It may start the client."""
        return []
