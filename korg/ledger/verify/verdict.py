"""What a verification found, and what it could not prove."""

from dataclasses import asdict, dataclass, field
from typing import Literal, get_args

from korg.ledger.canonical import Json
from korg.ledger.reading import Kind

MAX_ERRORS_KEPT = 100

Check = Literal[
    "chain",
    "dag",
    "tip",
    "signature",
    "event_sigs",
    "anchors",
    "summary",
    "head",
    "excerpt",
    "attestation",
    "against",
    "store",
]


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
    # What each anchor was found to prove.
    anchors: list[Json] = field(default_factory=list)
    # What was found of the blobs and snapshots of a project, if they were read.
    store: Json | None = None
    # The rest is about certificates. `envelope` is one without its events, as it was read.
    envelope: Json | None = None
    claim: str | None = None
    excerpt: Json | None = None
    attestation: Json | None = None
    change: Json | None = None
    against: Json | None = None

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
            "error_count": self.error_count,
            "errors": self.errors,
            "notes": self.notes,
            "anchors": self.anchors,
            "store": self.store,
            "claim": self.claim,
            "excerpt": self.excerpt,
            "attestation": self.attestation,
            "change": self.change,
            "against": self.against,
        }
