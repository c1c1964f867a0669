"""Reads and writes what one push adds to a remote: a signed manifest, and its streams of data."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec

from korg.errors import Refusal
from korg.ledger.canonical import canonical
from korg.ledger.head import Head
from korg.ledger.keys import SigningKey, signature_holds
from korg.workspace.objects import FILE, FOLDER, Store, TreeEntry, encode_tree

FORMAT = 2
# Both git and korg hold a part in memory. Earlier pushes have larger ones.
PART_BYTES, LARGEST_PART = 4 << 20, 32 << 20
LARGEST_OBJECT = 1 << 30

Stream = Literal["ledger", "texts", "blobs", "pack", "outlines", "contents"]
STREAMS: tuple[Stream, ...] = get_args(Stream)

_MANIFEST = "manifest.json"
_CONTENTS_LINE = re.compile(rb"(sent|withheld) ([0-9a-f]{40}|[0-9a-f]{64})")
_OUTLINE_LINE = re.compile(rb"([0-9a-f]{40}) ((?:[0-9a-f]{2})+)")
# A push says nothing of who made it, or when, that the ledger does not.
_AUTHOR = "korg <korg@localhost> 0 +0000"


class Digest(msgspec.Struct, frozen=True):
    size: Annotated[int, msgspec.Meta(ge=0)]
    sha256: str


class Manifest(msgspec.Struct, frozen=True):
    korg_sync: int
    # The name of the project's folder.
    name: str
    # The `digest` of the push before.
    previous: str | None
    head: Head
    streams: dict[Stream, Digest]
    signer: str
    sig: str = ""

    def message(self) -> bytes:
        return canonical({k: v for k, v in msgspec.to_builtins(self).items() if k != "sig"})

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.message()).hexdigest()


@dataclass(frozen=True)
class PushParcel:
    number: int
    manifest: Manifest
    store: Store
    files: Mapping[str, TreeEntry]

    @property
    def size(self) -> int:
        return sum(digest.size for digest in self.manifest.streams.values())

    def read(self, stream: Stream) -> Iterator[bytes]:
        """Yields a stream's parts. They count only if the end is reached without a `Refusal`."""
        promised = self.manifest.streams.get(stream, Digest(0, hashlib.sha256().hexdigest()))
        size, digest, number = 0, hashlib.sha256(), 0
        while size <= promised.size and (entry := self.files.get(_part(stream, number))):
            data = self.store.read_blob(entry.oid)
            digest.update(data)
            size, number = size + len(data), number + 1
            yield data
        if Digest(size, digest.hexdigest()) != promised:
            raise Refusal(f"The {stream} of push {self.number} is not the one that was signed.")

    def contents(self) -> Iterator[tuple[str, bool]]:
        """The id of each object and blob, and whether it was sent rather than withheld."""
        for line in b"".join(self.read("contents")).splitlines():
            if not (found := _CONTENTS_LINE.fullmatch(line)):
                raise Refusal(f"The contents of push {self.number} cannot be read.")
            yield found[2].decode(), found[1] == b"sent"

    def outlines(self) -> Iterator[tuple[str, bytes]]:
        """The id and the outline of each file that the pack has as pieces."""
        for line in b"".join(self.read("outlines")).splitlines():
            if not (found := _OUTLINE_LINE.fullmatch(line)):
                raise Refusal(f"The outlines of push {self.number} cannot be read.")
            yield found[1].decode(), bytes.fromhex(found[2].decode())


def texts_size(parcels: Iterable[PushParcel]) -> int:
    """How much of the file of texts these pushes hold. Each push continues the one before."""
    streams = (parcel.manifest.streams for parcel in parcels)
    return sum(each["texts"].size for each in streams if "texts" in each)


def read_parcels(store: Store, commit: str) -> list[PushParcel]:
    """A history's pushes, oldest first. Each must be signed, and follow the one before."""
    folders, parcels, previous = store.read_tree(_tree_of(store, commit)), [], None
    for number in range(1, max(len(folders), 1) + 1):
        folder = folders.get(_folder(number))
        files = store.read_tree(folder.oid) if folder else {}
        if _MANIFEST not in files:
            raise Refusal(f"Push {number} is missing.")
        manifest = _manifest(store.read_blob(files[_MANIFEST].oid), number)
        if not signature_holds(manifest.signer, manifest.sig, manifest.message()):
            raise Refusal(f"The manifest of push {number} has a wrong signature.")
        if manifest.previous != previous:
            raise Refusal(f"Push {number} does not follow the one before it.")
        parcels.append(PushParcel(number, manifest, store, files))
        previous = manifest.digest
    return parcels


def write_parcel(
    store: Store,
    parent: str | None,
    manifest: Manifest,
    streams: Mapping[Stream, Path],
    key: SigningKey,
) -> str:
    """A commit that adds one folder to `parent`'s."""
    folders = dict(store.read_tree(_tree_of(store, parent))) if parent else {}
    files, digests = {}, {}
    with store.batch() as batch:
        for stream, path in streams.items():
            digest, number = hashlib.sha256(), 0
            with path.open("rb") as file:
                while data := file.read(PART_BYTES):
                    digest.update(data)
                    files[_part(stream, number)] = FILE, batch.add("blob", data)
                    number += 1
                digests[stream] = Digest(file.tell(), digest.hexdigest())
        manifest = msgspec.structs.replace(manifest, streams=digests)
        manifest = msgspec.structs.replace(manifest, sig=key.sign(manifest.message()))
        files[_MANIFEST] = FILE, batch.add("blob", msgspec.json.encode(manifest) + b"\n")
        folder = TreeEntry(FOLDER, batch.add("tree", encode_tree(files)))
        tree = batch.add("tree", encode_tree(folders | {_folder(len(folders) + 1): folder}))
        lines = [f"tree {tree}", *[f"parent {parent}"] * bool(parent)]
        lines += [f"author {_AUTHOR}", f"committer {_AUTHOR}", ""]
        lines += [f"Events through {manifest.head.seq}", ""]
        return batch.add("commit", "\n".join(lines).encode())


def _manifest(data: bytes, number: int) -> Manifest:
    try:
        version = msgspec.json.decode(data, type=dict).get("korg_sync")
        if isinstance(version, int) and version > FORMAT:
            raise Refusal(f"A newer korg made push {number}.", "Upgrade korg to read it.")
        return msgspec.json.decode(data, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The manifest of push {number} cannot be read.") from error


def _tree_of(store: Store, commit: str) -> str:
    return store.read(commit, "commit")[5:45].decode(errors="replace")


def _folder(number: int) -> str:
    return f"{number:06}"


def _part(stream: Stream, number: int) -> str:
    return f"{stream}.{number:04}"
