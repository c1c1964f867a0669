"""What the person who verifies knows from outside the file."""

from collections.abc import Sequence
from dataclasses import dataclass

from korg.ledger.canonical import Json
from korg.ledger.reading import Kind


@dataclass(frozen=True)
class Options:
    """Keys and hashes are lowercase hex."""

    hmac_key: bytes | None = None
    # Must have signed the certificate or receipt, or every event of a journal.
    pubkey: str | None = None
    # Must have signed every event.
    event_pubkey: str | None = None
    anchors: Sequence[Json] = ()
    # PEM files of the authorities whose time stamps count.
    tsa_roots: Sequence[bytes] = ()
    # Must be the hash of the last event.
    tip: str | None = None
    # Confirms a signer, but unlike a pin it rules no other out.
    local_pubkey: str | None = None

    def event_pins(self, kind: Kind) -> tuple[str, ...]:
        # A certificate's or receipt's `pubkey` pins its own signature, not those of its events.
        wanted = (self.event_pubkey, self.pubkey if kind == "journal" else None)
        return tuple(pin for pin in wanted if pin)

    def confirms(self, pubkey: str) -> str | None:
        """The reason to trust `pubkey`, if there is one."""
        if pubkey in (self.pubkey, self.event_pubkey):
            return "pinned"
        return "this machine's key" if pubkey == self.local_pubkey else None
