"""Tries a back end for real, on files and a server of the trial's own, before it is trusted."""

import select
import socket
import sys
import tempfile
from pathlib import Path

from korg.errors import KorgError
from korg.runtime.sandbox.protocol import Backend, Request, failure_of

_ATTEMPTS = """
import socket, sys
from contextlib import suppress
folder, outside, port = sys.argv[1:]
seen = ""
with suppress(OSError), open(outside, "w"):
    pass
with suppress(OSError), open(folder + "/hidden") as file:
    seen = file.read()
with suppress(OSError), socket.socket() as client:
    client.settimeout(5)
    client.connect(("127.0.0.1", int(port)))
with socket.create_server(("127.0.0.1", 0)) as own, socket.socket() as client:
    client.settimeout(5)
    client.connect(own.getsockname())
with open(folder + "/seen", "w") as file:
    file.write(seen)
"""


def breach_of(backend: Backend) -> str | None:
    """What went wrong when `backend` ran a command, or None if it confined it.

    The verdict rests on what the command left behind, not on what it says.
    """
    try:
        with (
            tempfile.TemporaryDirectory(prefix="korg-") as name,
            socket.create_server(("127.0.0.1", 0)) as server,
        ):
            return _breach(backend, Path(name).resolve(), server)
    except (OSError, KorgError) as error:
        return str(error)


def _breach(backend: Backend, scratch: Path, server: socket.socket) -> str | None:
    folder, outside = scratch / "folder", scratch / "outside"
    folder.mkdir()
    (folder / "hidden").write_text("secret")
    request = backend.prepare(Request(folder, folder, scratch, hide=(folder / "hidden",)))
    words = map(str, (folder, outside, server.getsockname()[1]))
    argv = [sys.executable, "-I", "-S", "-c", _ATTEMPTS, *words]
    if failure := failure_of(backend.wrap(request, argv)):
        return failure
    if not (folder / "seen").exists():
        return "a command could not write in its folder"
    breaches = {
        "wrote outside its folder": outside.exists(),
        "read a hidden file": (folder / "seen").read_text(),
        "reached a server outside": select.select([server], [], [], 0)[0],
    }
    found = [breach for breach, happened in breaches.items() if happened]
    return f"a command {' and '.join(found)}" if found else None
