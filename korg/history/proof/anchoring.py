"""Add anchors to a certificate or to a project's ledger. Either is verified first."""

import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from korg.durable import replace_file
from korg.errors import KorgError, Refusal
from korg.history.project import Project
from korg.history.proof.minting import certificate_bytes
from korg.history.proof.verification import anchors_path, verify_project
from korg.ledger.anchors import (
    GIT_TIP,
    RFC3161,
    add_anchors,
    commit_of,
    is_path,
    load_anchors,
    remote_of,
)
from korg.ledger.canonical import Json
from korg.ledger.certificates import seal
from korg.ledger.keys import SigningKey
from korg.ledger.reading import open_contents
from korg.ledger.untrusted import as_integer, as_object
from korg.ledger.verify import Options, Verdict, verify_contents, verify_document
from korg.text import one_line


class AnchorPoint(NamedTuple):
    """The event to anchor."""

    seq_id: int
    entry_hash: str


@dataclass(frozen=True)
class Witnesses:
    """Who is to witness a hash: a commit, a time-stamping authority, or both."""

    git_proof: Json | None = None
    tsa: str | None = None
    tsa_roots: Sequence[bytes] = ()

    def new_anchors(self, point: AnchorPoint, earlier: Sequence[Json]) -> list[Json]:
        """Gets an anchor from each witness that has none for this event in `earlier`."""
        seen = [as_object(a.get("anchor_proof")) for a in earlier if a["seq_id"] == point.seq_id]
        proofs = {}
        if self.git_proof and self.git_proof not in seen:
            proofs[GIT_TIP] = self.git_proof
        if self.tsa is not None:
            # Slow to import, and only a time stamp needs it.
            from korg.ledger.anchors import public_name, request_token

            name = public_name(self.tsa)
            if not any(proof.get("tsa") == name for proof in seen):
                token = request_token(self.tsa, point.entry_hash, self.tsa_roots)
                proofs[RFC3161] = {"tsa": name, "token": token.text}
        return [
            point._asdict() | {"anchor_kind": kind, "anchor_proof": proof}
            for kind, proof in proofs.items()
        ]


def git_proof(repo: str, commit: str) -> Json:
    """The proof of a git-tip anchor. A path is made absolute, to mean the same from any folder."""
    remote = remote_of(repo)
    return {"repo": remote if is_path(repo) else repo, "commit": commit_of(commit)}


def verified_anchors(source: Path | Project, given: Sequence[Json]) -> list[Json]:
    """The anchors of a certificate or a project's ledger, which must verify with `given` too."""
    if isinstance(source, Path):
        return _valid_certificate(source, given)[1].anchors
    return _require_valid(verify_project(source, Options(anchors=given)), "The ledger").anchors


def anchor_point(source: Path | Project, seq: int | None) -> AnchorPoint:
    """The event `seq`, or else the last, of a valid certificate or of a project's valid ledger."""
    if isinstance(source, Path):
        return _certificate_point(_valid_certificate(source)[0], seq)
    return _ledger_point(source, seq)


def _require_valid(verdict: Verdict, subject: str) -> Verdict:
    if not verdict.valid:
        raise Refusal(
            f"{subject} is invalid: {one_line(verdict.errors[0])}.",
            "Nothing was done. `korg verify` shows the problems.",
        )
    return verdict


def _valid_certificate(path: Path, anchors: Sequence[Json] = ()) -> tuple[Json, Verdict]:
    """Reads and verifies a certificate in one pass, so that what is verified gets signed."""
    with open_contents(path) as contents:
        if contents.kind != "korgcert":
            raise KorgError(
                f"{path} is a {contents.kind}, not a certificate.",
                "Make one with `korg seal mint`, or name no file to use the project's ledger.",
            )
        verdict = _require_valid(verify_contents(contents, Options(anchors=anchors)), str(path))
        return contents.envelope | {"events": [entry.event for entry in contents.entries]}, verdict


def _certificate_point(certificate: Json, seq: int | None) -> AnchorPoint:
    for event in reversed(certificate["events"]):
        if (found := as_integer(event.get("seq_id"))) is not None and seq in (None, found):
            return AnchorPoint(found, event["entry_hash"])
    raise KorgError(f"The certificate holds no event {'with a seq_id' if seq is None else seq}.")


def _ledger_point(project: Project, seq: int | None, anchors: Sequence[Json] = ()) -> AnchorPoint:
    # Taken first, so that the verification covers it even if writers go on.
    last = project.ledger.last()
    verified_anchors(project, anchors)
    if last is None or (seq is not None and seq > last.seq):
        raise KorgError(f"The ledger holds no event {seq or 1}.", "`korg log` lists its events.")
    event = last if seq is None else project.ledger.event(seq)
    return AnchorPoint(event.seq, event.hash)


def anchor_certificate(
    path: Path, seq: int | None, witnesses: Witnesses, key_file: Path, out: Path
) -> tuple[AnchorPoint, list[Json]]:
    certificate, _ = _valid_certificate(path)
    key = _sealing_key(certificate, key_file)
    if out.exists() and not out.samefile(path):
        _require_replaceable(out)
    if not (out.is_file() or (out.parent.is_dir() and not out.exists())):
        raise KorgError(f"Cannot save a certificate as {out}.", "Name a file with -o.")
    point, earlier = _certificate_point(certificate, seq), certificate.get("anchors") or []
    added = witnesses.new_anchors(point, earlier)
    if added:
        certificate = seal(certificate | {"anchors": [*earlier, *added]}, key)
        _require_valid(verify_document(certificate), "The anchored certificate")
    if added or out != path:
        mode = stat.S_IMODE((out if out.exists() else path).stat().st_mode)
        replace_file(out.resolve(), certificate_bytes(certificate))
        out.chmod(mode)
    return point, added


def anchor_ledger(
    project: Project, seq: int | None, witnesses: Witnesses, copy: Path | None
) -> tuple[AnchorPoint, list[Json]]:
    """Anchors an event. `copy` gains all anchors; the ledger must match those that it has."""
    store = anchors_path(project)
    point = _ledger_point(project, seq, _earlier_copy(copy) if copy else ())
    added = witnesses.new_anchors(point, load_anchors(store))
    if added:
        with project.ledger.lock.held():
            add_anchors(store, added)
    if copy:
        if not (stored := load_anchors(store)):
            raise KorgError("The ledger has no anchors to copy.", "Add one with --tsa or --repo.")
        add_anchors(copy.resolve(), stored)
    return point, added


def _earlier_copy(copy: Path) -> list[Json]:
    if not copy.parent.is_dir():
        raise KorgError(f"There is no folder {copy.parent}.")
    anchors = load_anchors(copy)
    # An event has a seq_id and an entry_hash too.
    if any("prev_hash" in anchor or "entry_hash" not in anchor for anchor in anchors):
        raise KorgError(f"{copy} holds something other than anchors.", "Name another file.")
    return anchors


def _require_replaceable(out: Path) -> None:
    if out.is_file() and out.stat().st_size:
        try:
            with open_contents(out) as contents:
                if contents.kind == "korgcert":
                    return
        except KorgError:
            pass
        raise KorgError(f"{out} exists and is not a certificate.", "Name another file with -o.")


def _sealing_key(certificate: Json, key_file: Path) -> SigningKey:
    """Loads the key that sealed the certificate. Another would sign somebody else's claim."""
    sealer = certificate["seal"]["pubkey"].lower()
    key = SigningKey.load(key_file) if key_file.exists() else None
    if key is None or key.public != sealer:
        raise Refusal(
            f"The certificate is sealed by {sealer}, and {key_file} does not hold that key.",
            "Only its issuer can add an anchor. Name the issuer's key with --key.",
        )
    return key
