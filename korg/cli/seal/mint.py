"""`korg seal mint`, and `korg seal key`, which prints the signing key or accepts another."""

import sys
from pathlib import Path

from korg.cli.options import GLOBAL, argument, flag, option
from korg.cli.output import notice, out
from korg.cli.paths import or_stdin
from korg.cli.render.certificate import show_minted
from korg.cli.verify import hex_option
from korg.durable import create_file, replace_file
from korg.errors import KorgError
from korg.history.project import find_project
from korg.history.proof import certificate_bytes, certify_journal, certify_work, require_sealable
from korg.home import korg_home
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json
from korg.ledger.certificates import issue
from korg.ledger.keys import SigningKey, accepted_path, key_path
from korg.ledger.verify import sign_with_ssh, verify_document
from korg.spelling import real_path
from korg.text import count

_KEY = option("FILE", "The signing key, which is made if it is not there. Default: this machine's.")


def show_key(
    key: Path | None = _KEY,
    accept: list[str] | None = option("HEX", "An earlier key of yours. May be repeated."),
) -> None:
    """Print your public key for others to pin, or accept an earlier one."""
    if not accept:
        out.print(_signing_key(key).public)
        return
    if key:
        raise KorgError("--accept takes a public key, and needs no --key.", "Drop --key.")
    for pubkey in [str(hex_option("--accept", text)) for text in accept]:
        create_file(path := accepted_path() / pubkey, b"")
        out.print(f"Histories signed by this key count as yours. To take that back, delete {path}")


def _signing_key(path: Path | None) -> SigningKey:
    path = path or key_path()
    is_new = not path.exists()
    key = SigningKey.load_or_create(path)
    if is_new:
        notice(f"Made a new signing key in {path}. Keep that file private.")
    return key


def mint(
    ledger: Path | None = argument(
        "[LEDGER]", "A journal to seal whole; - for stdin. Default: the project's latest session."
    ),
    claim: str | None = option("TEXT", "What you say was done. Required with LEDGER."),
    session: str | None = option("ID", "Seal this session. A prefix is enough."),
    against: str | None = option("BASE..HEAD", "Seal this git diff and the sessions behind it."),
    out: Path | None = option("FILE", "Where to write it. Default: stdout.", "--out", "-o"),
    issuer: str | None = option("LABEL", "Your name in it. Default: made from the key."),
    key: Path | None = _KEY,
    ssh_key: Path | None = option(
        "FILE", "Also sign with this SSH key: a private one, or a public one in your agent."
    ),
    issued_at: int | None = option("SECS", "The time of issue in Unix seconds. Default: now."),
    allow_unverified: bool = flag("--allow-unverified", "Seal LEDGER even if it does not verify."),
) -> None:
    """Issue a signed certificate of a session, a git diff or a ledger file."""
    if sum(each is not None for each in (ledger, session, against)) > 1:
        raise KorgError("LEDGER, --session and --against each say what to seal.", "Give only one.")
    if issued_at is not None and not 0 <= issued_at <= MAX_SAFE_INTEGER:
        raise KorgError("--issued-at is out of range.", "Give Unix seconds, as `date +%s` does.")
    out = None if str(out) == "-" else out
    if out:
        # ssh-keygen also reads the private key beside a public one.
        private = ssh_key and Path(str(ssh_key).removesuffix(".pub").removesuffix("-cert"))
        _check_destination(out, ledger, key, ssh_key, private)
    if ledger:
        if claim is None:
            raise KorgError("A ledger file needs a claim.", 'Add --claim "what was done".')
        unsealed, verified = certify_journal(
            or_stdin(ledger), str(ledger), allow_unverified, notice
        )
    elif allow_unverified:
        raise KorgError("--allow-unverified is only for a ledger file.", "Drop it, or name one.")
    else:
        with find_project(GLOBAL.repo) as project:
            unsealed, verified = certify_work(project, session, against, out, notice), True
        claim = _plain_claim(unsealed) if claim is None else claim
    sealer = _signing_key(key)
    certificate = issue(unsealed, claim, sealer, issuer, issued_at)
    if ssh_key:
        certificate = sign_with_ssh(certificate, ssh_key, sealer)
    data = certificate_bytes(certificate)
    if verified:
        require_sealable(
            verify_document(certificate), "The certificate", "Check its source with `korg verify`."
        )
    if out is None:
        sys.stdout.write(data.decode())
        sys.stdout.flush()
    elif out.exists() and not out.is_file():
        # A device or a pipe must be written to, not replaced.
        out.write_bytes(data)
    else:
        replace_file(out.resolve(), data)
    show_minted(certificate, out)


def _plain_claim(certificate: Json) -> str:
    """The default claim. It is not the prompt: what was asked for need not have been done."""
    sessions = certificate["excerpt"]["sessions"]
    of = f"session {sessions[0]}" if len(sessions) == 1 else count(len(sessions), "session")
    return f"This is korg's record of {of}."


def _check_destination(out: Path, *inputs: Path | None) -> None:
    target, read = real_path(out), [or_stdin(path) for path in inputs if path]
    if target.is_relative_to(korg_home()) or any(_is_same(out, path) for path in read):
        raise KorgError(
            f"Writing to {out} could overwrite a ledger or a key.", "Give -o another file."
        )
    if target.is_dir() or not target.parent.is_dir():
        raise KorgError(f"Cannot write {out}.", "Give -o a file in a folder that exists.")


def _is_same(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()
