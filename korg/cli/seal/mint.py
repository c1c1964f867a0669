"""`korg seal mint`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from korg.cli.options import GLOBAL
from korg.cli.output import notice
from korg.cli.paths import or_stdin
from korg.cli.render.certificate import show_minted
from korg.cli.seal.key import KeyFile, signing_key
from korg.durable import replace_file
from korg.errors import KorgError
from korg.history.authorship import landing_of
from korg.history.events import LAND
from korg.history.project import Project, find_project, is_running
from korg.history.proof import (
    applied_from,
    certificate_bytes,
    certify,
    latest_session,
    read_journal,
    require_sealable,
    verify_project,
)
from korg.history.read import session_named
from korg.home import korg_home
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json
from korg.ledger.certificates import certificate_of, issue
from korg.ledger.verify import verify_document
from korg.text import count, one_line


def command(
    ledger: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LEDGER]",
            help="A journal to seal whole; - for stdin. Default: the project's latest session.",
        ),
    ] = None,
    claim: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="What you say was done. Required with LEDGER."),
    ] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Seal this session. A prefix is enough.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="BASE..HEAD", help="Seal this git diff and the sessions behind it."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="Where to write it. Default: stdout."),
    ] = None,
    issuer: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="Your name in it. Default: made from the key."),
    ] = None,
    key: KeyFile = None,
    issued_at: Annotated[
        int | None,
        typer.Option(metavar="SECS", help="The time of issue in Unix seconds. Default: now."),
    ] = None,
    allow_unverified: Annotated[
        bool, typer.Option("--allow-unverified", help="Seal LEDGER even if it does not verify.")
    ] = False,
) -> None:
    """Issue a signed certificate of a session, a git diff or a ledger file."""
    if sum(each is not None for each in (ledger, session, against)) > 1:
        raise KorgError("LEDGER, --session and --against each say what to seal.", "Give only one.")
    if issued_at is not None and not 0 <= issued_at <= MAX_SAFE_INTEGER:
        raise KorgError("--issued-at is out of range.", "Give Unix seconds, as `date +%s` does.")
    out = None if str(out) == "-" else out
    if out:
        _check_destination(out, ledger, key)
    if ledger:
        if claim is None:
            raise KorgError("A ledger file needs a claim.", 'Add --claim "what was done".')
        unsealed, verified = _of_file(ledger, allow_unverified)
    elif allow_unverified:
        raise KorgError("--allow-unverified is only for a ledger file.", "Drop it, or name one.")
    else:
        with find_project(GLOBAL.repo) as project:
            unsealed, verified = _of_project(project, session, against, out), True
        claim = _plain_claim(unsealed) if claim is None else claim
    certificate = issue(unsealed, claim, signing_key(key), issuer, issued_at)
    data = certificate_bytes(certificate)
    if verified:
        require_sealable(
            verify_document(certificate), "The certificate", "Check its source with `korg verify`."
        )
    _write(data, out)
    show_minted(certificate, out)


def _of_file(path: Path, allow_unverified: bool) -> tuple[Json, bool]:
    events, verdict = read_journal(or_stdin(path))
    if not allow_unverified:
        require_sealable(verdict, str(path))
    elif not verdict.valid:
        notice(f"Sealing a ledger that does not verify: {verdict.errors[0]}.")
    return certificate_of(events, {}), verdict.valid


def _of_project(project: Project, session: str | None, span: str | None, out: Path | None) -> Json:
    verdict = verify_project(project)
    require_sealable(verdict, "The ledger")
    if span is not None:
        from korg.history.proof import certified_diff

        diff = certified_diff(project, span, out)
        certificate = certify(project, diff.sessions)
        certificate["change"] = diff.change(certificate["attestation"])
    elif session is not None:
        named = session_named(session, project.ledger.sessions(session))
        certificate = certify(project, [named])
    else:
        certificate = certify(project, [latest_session(project)])
    sealed = certificate["excerpt"]["sessions"]
    landings = [each for name in sealed for each in project.ledger.find(session=name, tool=LAND)]
    if any((landing := landing_of(each)) and landing.fork for each in landings):
        notice("Of a fork's work this holds only the landing. Mint in the fork for its steps.")
    for run in {applied_from(project.ledger, each) for each in landings}:
        if run and run not in sealed:
            notice(
                f"This holds only the landing. The work and its checks are in {one_line(run)}: "
                "commit the change, and seal both with --against BASE..HEAD."
            )
    for name in sealed:
        if is_running(project, name):
            notice(f"{one_line(name)} is still running, and is sealed as far as it has come.")
    # Someone without the key can rewrite the ledger under a key of their own, and it verifies.
    for pubkey in sorted({each.pubkey for each in verdict.signers if not each.confirmed_by}):
        notice(f"The ledger has events signed by {pubkey}, which is not this machine's key.")
    return certificate


def _plain_claim(certificate: Json) -> str:
    """The default claim. It is not the prompt: what was asked for need not have been done."""
    sessions = certificate["excerpt"]["sessions"]
    of = f"session {sessions[0]}" if len(sessions) == 1 else count(len(sessions), "session")
    return f"This is korg's record of {of}."


def _check_destination(out: Path, *inputs: Path | None) -> None:
    target = out.resolve()
    if target.is_relative_to(korg_home().resolve()) or any(_is_same(out, path) for path in inputs):
        raise KorgError(
            f"Writing to {out} could overwrite a ledger or a key.", "Give -o another file."
        )
    if target.is_dir() or not target.parent.is_dir():
        raise KorgError(f"Cannot write {out}.", "Give -o a file in a folder that exists.")


def _is_same(out: Path, other: Path | None) -> bool:
    if other is None:
        return False
    if out.exists() and or_stdin(other).exists():
        return out.samefile(or_stdin(other))
    return out.resolve() == or_stdin(other).resolve()


def _write(data: bytes, out: Path | None) -> None:
    if out is None:
        sys.stdout.write(data.decode())
        sys.stdout.flush()
    elif out.exists() and not out.is_file():
        # A device or a pipe must be written to, not replaced.
        out.write_bytes(data)
    else:
        replace_file(out.resolve(), data)
