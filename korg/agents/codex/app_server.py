"""Asking Codex which hooks it sees. Only Codex knows how it hashes one."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from korg import __version__
from korg.errors import KorgError

_SECONDS = 30
_HINT = "Run `korg setup codex` again with an up-to-date `codex` on PATH."


class Listed(msgspec.Struct, rename="camel"):
    key: str
    current_hash: str
    source_path: str


class Listing(msgspec.Struct):
    hooks: list[Listed]
    warnings: list[str] = []


def list_hooks(folder: Path) -> Listing:
    reply = _ask("hooks/list", {"cwds": [str(folder)]})
    try:
        return msgspec.convert(json.loads(reply)["result"]["data"][0], Listing)
    except (LookupError, TypeError, msgspec.ValidationError) as error:
        raise KorgError(f"Codex did not list its hooks: {reply.strip()[:300]}", _HINT) from error


def _ask(method: str, params: object) -> str:
    program = shutil.which("codex")
    if program is None:
        raise KorgError("`codex` is not on PATH, and only Codex can hash a hook.", _HINT)
    caller = {"clientInfo": {"name": "korg", "version": __version__}}
    messages = [
        {"id": 1, "method": "initialize", "params": caller},
        {"method": "initialized"},
        {"id": 2, "method": method, "params": params},
    ]
    with subprocess.Popen(
        [program, "app-server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as server:
        assert server.stdin
        assert server.stdout
        # It leaves when its input ends, so that stays open until the reply has come.
        deadline = threading.Timer(_SECONDS, _stop, [server.pid])
        deadline.start()
        try:
            with suppress(BrokenPipeError):
                server.stdin.write("".join(json.dumps(each) + "\n" for each in messages).encode())
            for line in server.stdout:
                with suppress(ValueError, AttributeError):
                    if json.loads(line).get("id") == 2:
                        return line.decode()
        finally:
            server.stdin.close()
            server.wait()
            deadline.cancel()
    raise KorgError("`codex app-server` gave no answer.", _HINT)


def _stop(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
