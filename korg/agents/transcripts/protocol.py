"""The `transcripts` part of an agent: the formats that it writes, and where it keeps them."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from korg.agents.protocol import Part
from korg.agents.transcripts.files import Unreadable, rows_of
from korg.agents.transcripts.parser import Parser
from korg.ledger.untrusted import as_object

_ROWS_SAMPLED = 50


class Transcripts(Part):
    # The parser of the transcript that the client's hooks name.
    parser: type[Parser]
    # The parsers of its other formats. A file is offered to these first.
    other_parsers: tuple[type[Parser], ...] = ()
    # All these formats, for a message that lists what korg imports.
    described: str
    # How the names end of the files beside its transcripts that are not transcripts.
    side_files: tuple[str, ...] = ()

    def find(self, root: Path) -> list[Path]:
        """The transcripts of the sessions that began in the project at `root`."""
        return []


def first_text(path: Path, name: str, inside: str | None = None) -> str | None:
    """The first text called `name` in a file's opening rows, or in their member `inside`."""
    with suppress(Unreadable):
        for row in islice(rows_of(path), _ROWS_SAMPLED):
            if isinstance(
                value := as_object(row.get(inside, row) if inside else row).get(name), str
            ):
                return value
    return None


def is_in_project(folder: str | None, root: Path) -> bool:
    """Whether `folder` lies in `root`. A repository inside `root` is a project of its own."""
    if not folder or not os.path.isabs(folder) or "\0" in folder:
        return False
    real = Path(os.path.realpath(folder))
    below = (part for part in (real, *real.parents) if root in part.parents)
    return real.is_relative_to(root) and not any(os.path.exists(part / ".git") for part in below)
