"""What the person who verifies knows from outside a file, and what the verification found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, get_args

from korg.ledger.canonical import Json
from korg.ledger.confinement import Confinement
from korg.ledger.events import Event
from korg.ledger.reading import Kind

MAX_ERRORS_KEPT = 100
_SHOWN_AS_THEY_ARE = (
    *("error_count", "errors", "hint", "notes", "anchors", "store", "ssh_signer"),
    *("claim", "excerpt", "attestation", "change", "against", "absent_texts"),
)

Check = Literal[
    "chain",
    "dag",
    "tip",
    "signature",
    "event_sigs",
    "signers",
    "ssh",
    "anchors",
    "summary",
    "head",
    "excerpt",
    "attestation",
    "against",
    "store",
]


@dataclass(frozen=True)
class Options:
    """What the verifying person knows from elsewhere. Keys and hashes are lowercase hex."""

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
    # Each confirms a signer for the reason given, but unlike a pin it rules no other out.
    own_keys: Mapping[str, str] = field(default_factory=dict)

    def event_pins(self, kind: Kind) -> tuple[str, ...]:
        # A certificate's or receipt's `pubkey` pins its own signature, not those of its events.
        wanted = (self.event_pubkey, self.pubkey if kind == "journal" else None)
        return tuple(pin for pin in wanted if pin)

    def confirms(self, pubkey: str) -> str | None:
        """The reason to trust `pubkey`, if there is one."""
        if pubkey in (self.pubkey, self.event_pubkey):
            return "pinned"
        return self.own_keys.get(pubkey)


@dataclass
class Signer:
    """A key whose signature holds: over a run of events, or over a certificate or receipt."""

    pubkey: str
    signed: Literal["events", "seal", "signature"]
    seq_first: int | None
    seq_last: int | None
    confirmed_by: str | None


@dataclass
class Verdict:
    kind: Kind
    event_count: int = 0
    tip: str | None = None
    # A check that did not apply is absent.
    checks: dict[Check, bool] = field(default_factory=dict)
    error_count: int = 0
    errors: list[str] = field(default_factory=list)
    signers: list[Signer] = field(default_factory=list)
    # What vouches for the last event, so that events cut off the end would have been noticed.
    end_proven_by: Literal["tip", "anchor", "head", "seal", "signature"] | None = None
    notes: list[str] = field(default_factory=list)
    # What the user can do about the problems, if korg knows.
    hint: str | None = None
    # What each anchor was found to prove.
    anchors: list[Json] = field(default_factory=list)
    # What was found of the blobs and snapshots of a project, if they were read.
    store: Json | None = None
    # The rest is about certificates. `envelope` is one without its events, as it was read.
    envelope: Json | None = None
    # The `fingerprint` of the key whose SSH signature holds, and its allowed `principal` or None.
    ssh_signer: Json | None = None
    claim: str | None = None
    excerpt: Json | None = None
    attestation: Json | None = None
    change: Json | None = None
    against: Json | None = None
    # Where the events say that korg ran commands.
    sandboxes: list[Confinement] = field(default_factory=list)
    # The seqs of the events with a text that the certificate does not hold.
    absent_texts: list[int] = field(default_factory=list)
    # Apart from those, the events whose texts it withholds as not behind its diff.
    withheld: list[Event] = field(default_factory=list)
    # The sessions of `korg apply` that landed their change. They have no other end.
    applied: set[str] = field(default_factory=set)

    @property
    def valid(self) -> bool:
        return self.error_count == 0

    def ran(self, check: Check) -> None:
        self.checks.setdefault(check, True)

    def fail(self, check: Check, error: str) -> None:
        self.checks[check] = False
        self.error_count += 1
        if len(self.errors) < MAX_ERRORS_KEPT:
            self.errors.append(error)

    def as_json(self) -> Json:
        return {
            "valid": self.valid,
            "kind": self.kind,
            "event_count": self.event_count,
            **{f"{check}_ok": self.checks.get(check) for check in get_args(Check)},
            "signer": self.signers[-1].pubkey if self.signers else None,
            "signers": [
                asdict(signer) | {"confirmed": signer.confirmed_by is not None}
                for signer in self.signers
            ],
            "tip": self.tip,
            "end_proven_by": self.end_proven_by if self.valid else None,
            "sandboxes": [each.as_json() for each in self.sandboxes] if self.valid else [],
            **{name: getattr(self, name) for name in _SHOWN_AS_THEY_ARE},
        }
