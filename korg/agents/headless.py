"""The `headless` part of an agent: how to run its client as the builder, and read its output."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from korg.agents.protocol import Part
from korg.agents.transcripts.parser import Parser
from korg.errors import KorgError
from korg.history.events import Usage
from korg.ledger.canonical import Json


class Launch(NamedTuple):
    """What a client's command line depends on."""

    # The policy's patterns for the commands that the client must not run.
    refused: Sequence[str]
    model: str | None
    # A scratch folder for files that the client reads.
    home: Path
    # Where a confined client sees `home`, which then holds its settings too.
    confined_home: Path | None
    # Whether it can start a sandbox of its own. Inside Landlock or Seatbelt it cannot.
    can_nest: bool = True

    @property
    def model_option(self) -> list[str]:
        return [f"--model={self.model}"] if self.model else []


class Headless(Part, ABC):
    """The client reads its prompt on stdin, and prints a JSON object a line."""

    # The npm package that installs it.
    package: str
    # The variables that hold its credentials.
    keys: tuple[str, ...]
    # In its settings folder: what it rewrites when it renews a login, and what it only reads.
    logins: tuple[str, ...]
    settings: tuple[str, ...]
    # Whether it starts a sandbox of its own for each command.
    has_own_sandbox = False
    # The parser of what it prints, and the names of models under which it words its own errors.
    parser: type[Parser]
    made_up_models: tuple[str, ...] = ()

    @abstractmethod
    def arguments(self, launch: Launch) -> list[str]:
        """The words after the program. Rules that it takes as a file go to `launch.home`."""

    @abstractmethod
    def total(self, row: Json) -> Usage | None:
        """The tokens of the whole run, if `row` is the one that ends it."""

    def unpassed(self, refused: Sequence[str], confined: bool) -> list[str]:
        """The patterns that the client has no way to take."""
        return [pattern for pattern in refused if not literal_words(pattern)]

    def settings_paths(self) -> list[Path]:
        """The user's files and folders of which a confined client gets copies."""
        return [self.agent.folder / name for name in self.settings]

    def locate(self) -> Path:
        if found := shutil.which(self.agent.name):
            return Path(found).absolute()
        raise KorgError(
            f"{self.agent.title} is not installed: there is no `{self.agent.name}` on PATH.",
            f"Install it with `npm install -g {self.package}`, and log in.",
        )


def literal_words(pattern: str) -> list[str]:
    """`pattern` as a prefix of whole words. Empty if it has a glob other than a last `*`."""
    words = pattern.split()
    if words[-1] == "*":
        words.pop()
    return [] if re.search(r"[*?\[]", "".join(words)) else words
