"""What korg tells the process that runs a command, and how that says that it cannot."""

import json
import re
from pathlib import Path
from typing import NamedTuple, Self

GUEST = Path(__file__).with_name("guest")
REFUSED = 125

_CANNOT = "the WASM sandbox cannot run this command"
_CAN = (
    "It runs python, pytest and .wasm programs, joined by &&, || or ;, with no other program, "
    "pipe, subprocess, thread, socket or C extension."
)
_REFUSAL = re.compile(rf"^korg: {_CANNOT}: (.+)\.\n{re.escape(_CAN)}$", re.MULTILINE)


class Mount(NamedTuple):
    host: str
    guest: str
    writable: bool


class Layout(NamedTuple):
    folder: Path
    seen_at: Path
    scratch: Path
    # The compiled Python.
    image: Path
    # Paths in `folder` that cannot be read, and those that cannot be written.
    hidden: list[Path]
    kept: list[Path]
    # All else that a program sees.
    mounts: list[Mount]
    # The package folders of `python`, and of each virtualenv in the project.
    sites: list[str]
    virtualenvs: dict[str, list[str]]
    # The mounts that hold Python code.
    libraries: list[str]

    def encode(self) -> str:
        return json.dumps(self, default=str)

    @classmethod
    def decode(cls, text: str) -> Self:
        folder, seen_at, scratch, image, hidden, kept, mounts, *rest = json.loads(text)
        places = Path(folder), Path(seen_at), Path(scratch), Path(image)
        inside = [*map(Path, hidden)], [*map(Path, kept)]
        return cls(*places, *inside, [Mount(*each) for each in mounts], *rest)


def refusal(reason: str) -> str:
    """What ends the output of a command that exits with `REFUSED`."""
    return f"korg: {_CANNOT}: {' '.join(reason.split())[:300]}.\n{_CAN}"


def why_refused(exit_code: int | None, output: str) -> str | None:
    """If the sandbox could not run a command, a clause that says why."""
    found = exit_code == REFUSED and _REFUSAL.search(output)
    return found[1] if found else None
