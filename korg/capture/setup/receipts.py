"""What korg remembers of a client's settings: enough to undo its edits, and none of the values."""

from pathlib import Path

import msgspec

from korg.capture.identity import fingerprint
from korg.capture.setup.clients import Client
from korg.durable import replace_file
from korg.home import korg_home


class Receipt(msgspec.Struct):
    # The names of the files that were blank, with their text, or did not exist, with None.
    blank: dict[str, str | None] = {}
    made_folder: bool = False
    # Outlives the hooks, so that `korg status` misses them in every project.
    everywhere: bool = False
    # See `entries.empty_places`.
    empty: dict[str, str] = {}
    # What Codex calls its hooks file, and its hash for each entry's fingerprint.
    source: str | None = None
    hashes: dict[str, str] = {}


def read_receipt(client: Client) -> Receipt:
    """Without one, removal still works, but may leave an empty file or object behind."""
    try:
        return msgspec.json.decode(_path(client).read_bytes(), type=Receipt)
    except (FileNotFoundError, msgspec.DecodeError):
        return Receipt()


def write_receipt(client: Client, receipt: Receipt) -> None:
    replace_file(_path(client), msgspec.json.encode(receipt))


def drop_receipt(client: Client) -> None:
    _path(client).unlink(missing_ok=True)


def _path(client: Client) -> Path:
    return korg_home() / "setup" / f"{client.name}-{fingerprint(str(client.settings))}.json"
