"""The Ed25519 signing key, and the check of a signature."""

import os
import re
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from korg.durable import create_file
from korg.errors import KorgError
from korg.home import korg_home

_SEED_BYTES = 32
_PUBLIC_KEY = re.compile("[0-9a-f]{64}")
_SIGNATURE = re.compile("[0-9a-f]{128}")
_PRIME = 2**255 - 19
_ORDER_8 = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
_SMALL_ORDER = (0, 1, _PRIME - 1, _ORDER_8, _PRIME - _ORDER_8)


def key_path(home: Path | None = None) -> Path:
    return (home or korg_home()) / "issuer.ed25519"


def accepted_path(home: Path | None = None) -> Path:
    """The folder with an empty file for each public key that the user accepted as their own."""
    return key_path(home).with_name("accepted-keys")


def own_keys(home: Path | None = None) -> dict[str, str]:
    """The public keys that may sign this machine's histories, each with the reason. Makes none."""
    keys = {path.name: "accepted" for path in accepted_path(home).glob("?" * 64)}
    if key_path(home).exists():
        keys[SigningKey.load(key_path(home)).public] = "this machine's key"
    return keys


class SigningKey:
    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = self._key.public_key().public_bytes_raw().hex()

    def __reduce__(self) -> tuple[type["SigningKey"], tuple[bytes]]:
        return SigningKey, (self._key.private_bytes_raw(),)

    @classmethod
    def load(cls, path: Path) -> "SigningKey":
        seed = path.read_bytes()
        if len(seed) != _SEED_BYTES:
            raise KorgError(
                f"The signing key {path} has {len(seed)} bytes, not {_SEED_BYTES}.",
                "Restore it from a backup, or move it away and korg makes a new one.",
            )
        return cls(seed)

    @classmethod
    def load_or_create(cls, path: Path) -> "SigningKey":
        if not path.exists():
            create_file(path, os.urandom(_SEED_BYTES))
        return cls.load(path)

    def sign(self, message: bytes) -> str:
        return self._key.sign(message).hex()


def signature_holds(public: object, signature: object, message: bytes) -> bool:
    """Whether `signature` signs `message` under `public`. Both must be lowercase hex."""
    if not (isinstance(public, str) and _PUBLIC_KEY.fullmatch(public)):
        return False
    if not (isinstance(signature, str) and _SIGNATURE.fullmatch(signature)):
        return False
    key = _public_key(public)
    if key is None:
        return False
    try:
        key.verify(bytes.fromhex(signature), message)
    except InvalidSignature:
        return False
    return True


@lru_cache(maxsize=16)
def _public_key(public: str) -> Ed25519PublicKey | None:
    """None for a key of small order, for which anyone can sign, and for an unreduced one."""
    raw = bytes.fromhex(public)
    y = int.from_bytes(raw, "little") % 2**255
    return None if y >= _PRIME or y in _SMALL_ORDER else Ed25519PublicKey.from_public_bytes(raw)
