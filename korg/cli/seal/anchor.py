"""`korg seal anchor` and `korg seal resolve`, which add anchors and confirm them."""

import json
import shlex
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path

from korg.cli.options import GLOBAL, AsJson, argument, flag, option
from korg.cli.output import Exit, emit_json, err, notice, out
from korg.cli.render.words import show_fact
from korg.errors import KorgError
from korg.history.project import Project, find_project
from korg.history.proof import (
    Resolution,
    Witnesses,
    anchor_certificate,
    anchor_ledger,
    anchor_point,
    git_proof,
    resolve_anchors,
    verified_anchors,
)
from korg.ledger.anchors import GIT_TIP
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json
from korg.ledger.keys import key_path
from korg.ledger.verify import read_anchors
from korg.text import one_line

_CERTIFICATE = argument("[CERT]", "A certificate. Default: the project's ledger.")


def anchor(
    certificate: Path | None = _CERTIFICATE,
    print_only: bool = flag("--print", "Only print the line to commit, with the event's hash."),
    repo: str | None = option("URL", "A git remote, a ./path, or owner/name on GitHub."),
    commit: str | None = option("SHA", "The commit there that adds the hash."),
    tsa: str | None = option("URL", "An RFC 3161 authority to ask. It is sent only a hash."),
    tsa_root: list[Path] | None = option(
        "PEM", "A root that the new time stamp must verify against."
    ),
    seq: int | None = option("N", "The event to anchor. Default: the last."),
    key: Path | None = option("FILE", "The key that sealed CERT. Default: this machine's."),
    target: Path | None = option(
        "FILE",
        "Where to write CERT (default: in place), or a copy of the ledger's anchors.",
        "--out",
        "-o",
    ),
    as_json: AsJson = False,
) -> None:
    """Tie a certificate or the project's ledger to a git commit or a trusted time."""
    if seq is not None and not 0 <= seq <= MAX_SAFE_INTEGER:
        raise KorgError(f"No event has the number {seq}.")
    if print_only:
        if any(each is not None for each in (repo, commit, tsa, tsa_root or None, key, target)):
            raise KorgError("--print adds no anchor.", "Give it with only CERT and --seq.")
        with _source(certificate) as source:
            point = anchor_point(source, seq)
        out.print(json.dumps(point._asdict()))
        then = f"{_command('anchor', certificate)} --seq {point.seq_id} --repo URL --commit SHA"
        err.print(f"Add this line to a file, commit and push it, then run:\n  {then}")
        return
    witnesses = _witnesses(repo, commit, tsa, tsa_root or [])
    asked = repo is not None or tsa is not None
    if not asked and (certificate or target is None):
        raise KorgError(
            "An anchor needs --tsa URL, or --repo URL and --commit SHA.",
            "For the hash to commit, run this command with --print.",
        )
    if certificate:
        target = target or certificate
        point, added = anchor_certificate(certificate, seq, witnesses, key or key_path(), target)
    elif key:
        raise KorgError("A ledger's anchors are not signed.", "Drop --key, or name a certificate.")
    else:
        with find_project(GLOBAL.repo) as project:
            point, added = anchor_ledger(project, seq, witnesses, target)
    if as_json:
        emit_json(point._asdict() | {"added": added, "file": target and str(target)})
    else:
        if asked:
            _show_added(*point, added, certificate and target)
        if target and not certificate:
            out.print(f"Copied the ledger's anchors to {one_line(str(target))}.")
    if target is None:
        notice(
            "Whoever rewrites the store can delete the anchors in it. Take a copy with "
            "`korg seal anchor -o FILE`, keep it elsewhere, and check it with "
            "`korg verify --anchors FILE`."
        )


def _source(certificate: Path | None) -> AbstractContextManager[Path | Project]:
    return nullcontext(certificate) if certificate else find_project(GLOBAL.repo)


def _witnesses(
    repo: str | None, commit: str | None, tsa: str | None, roots: list[Path]
) -> Witnesses:
    if (repo is None) != (commit is None):
        raise KorgError(
            "--repo and --commit go together.",
            "Here --repo is a git remote. Name another project with `korg --repo DIR seal anchor`.",
        )
    if roots and tsa is None:
        raise KorgError("--tsa-root needs --tsa.", "`korg verify --tsa-root` checks older stamps.")
    proof = None if repo is None or commit is None else git_proof(repo, commit)
    return Witnesses(proof, tsa, [root.read_bytes() for root in roots])


def _show_added(seq: int, entry_hash: str, added: list[Json], certificate: Path | None) -> None:
    if not added:
        out.print(f"Seq {seq} has this anchor already; nothing was added.")
        return
    out.print(f"Anchored seq {seq}, whose hash is {entry_hash}.")
    for anchor in added:
        if anchor["anchor_kind"] == GIT_TIP:
            out.print(f"To confirm that the commit adds it: {_command('resolve', certificate)}")
        else:
            out.print(f"To check its time stamp: {_command('verify', certificate)} --tsa-root PEM")
    if certificate:
        out.print(f"Sealed {one_line(str(certificate))} again.")


def _command(name: str, certificate: Path | None) -> str:
    words = ["korg", name] if name == "verify" else ["korg", "seal", name]
    return one_line(shlex.join([*words, str(certificate)] if certificate else words))


def resolve(
    certificate: Path | None = _CERTIFICATE,
    anchors: Path | None = option("FILE", "More anchors, such as a copy you kept."),
    timeout: int = option("SECS", "The time for each repository.", default=60, min=1, max=86_400),
    as_json: AsJson = False,
) -> None:
    """Fetch the repository of each git-tip anchor, and confirm that its commit adds the hash."""
    given = read_anchors(anchors) if anchors else ()
    with _source(certificate) as source:
        found = verified_anchors(source, given)
    resolutions = resolve_anchors(found, timeout, lambda at: err.print(f"Fetching {one_line(at)}"))
    if not resolutions:
        raise KorgError(
            f"{certificate or 'The ledger'} has no git-tip anchors.",
            "Add one with `korg seal anchor`. Time stamps are checked by `korg verify --tsa-root`.",
        )
    witnessed = all(resolution.witnessed for resolution in resolutions)
    if as_json:
        emit_json({"witnessed": witnessed, "anchors": [asdict(each) for each in resolutions]})
    else:
        _show_resolutions(resolutions)
    if not witnessed:
        raise Exit(1)


def _show_resolutions(resolutions: list[Resolution]) -> None:
    for each in resolutions:
        if each.witnessed:
            out.print(f"✓ seq {each.seq_id} witnessed", style="bold green")
        else:
            out.print(f"✗ seq {each.seq_id} not witnessed", style="bold red")
        show_fact("commit", one_line(f"{each.commit} of {each.repo}", 300))
        if each.witnessed:
            show_fact("adds", one_line(f"{each.entry_hash} to {each.path}", 300))
            date = one_line(str(each.unproven_date), 40)
            show_fact("date", date, " (unproven: the committer chooses it)")
        else:
            show_fact("why", one_line(str(each.problem)))
    if any(each.witnessed for each in resolutions):
        show_fact("note", "A repository is a witness only if the signer cannot rewrite it unseen.")
