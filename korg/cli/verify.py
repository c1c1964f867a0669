"""`korg verify`, `korg-verify` and `korg seal verify`."""

import os
from pathlib import Path

from korg.cli.options import GLOBAL, AsJson, argument, flag, option
from korg.cli.output import Exit, emit_json, out
from korg.cli.paths import or_stdin
from korg.cli.render.verdict import show_verdict
from korg.errors import KorgError
from korg.history.project import current_folder, find_project
from korg.history.proof import verify_project
from korg.ledger.untrusted import as_hex
from korg.ledger.verify import (
    Options,
    Verdict,
    check_ssh_signature,
    parse_allowed_signers,
    read_anchors,
    verify_file,
)
from korg.text import one_line

_AGAINST = option("BASE..HEAD", "The git diff that the certificate must cover.")
_ALLOWED = option("FILE", "The SSH keys, one of which must have signed the certificate.")
_TSA_ROOTS = option("PEM", "A root to check time stamps against. May be repeated.")


def command(
    file: Path | None = argument(
        "[FILE]",
        "A journal, receipt or certificate, or the zip of `korg export --blobs`; - for stdin. "
        "Default: the project's ledger.",
    ),
    key: str | None = option("TEXT", "The file's HMAC key. Default: $KORG_LEDGER_HMAC_KEY."),
    pubkey: str | None = option(
        "HEX",
        "The key that must have signed the certificate, the receipt, "
        "or every event of the journal.",
    ),
    pin_event_pubkey: str | None = option("HEX", "The key that must have signed every event."),
    allowed_signers: Path | None = _ALLOWED,
    anchors: Path | None = option("FILE", "Anchors that the events must match."),
    tip: str | None = option("HASH", "The hash that the last event must have."),
    against: str | None = _AGAINST,
    tsa_root: list[Path] | None = _TSA_ROOTS,
    deep: bool = flag("--deep", "Also read and hash every blob and snapshot."),
    web: bool = flag("--web", "Open the verifier in a browser."),
    as_json: AsJson = False,
) -> None:
    """Check the project's ledger, or any journal, zip, receipt or certificate."""
    if web:
        pins = pubkey, pin_event_pubkey, allowed_signers
        if any((file, key, *pins, anchors, tip, against, tsa_root, deep)):
            raise KorgError(
                "--web checks nothing by itself.", "Give it alone, and drop the file on the page."
            )
        from korg.serve.verifier import open_verifier

        page = open_verifier()
        if as_json:
            emit_json({"page": str(page)})
        else:
            out.print(f"Drop a journal or certificate on {page.as_uri()}")
            out.print("The page works offline, and you can pass the file on.")
        return
    if file is None and against is not None:
        raise KorgError(
            "--against needs a certificate.", "Make one with `korg seal mint --against BASE..HEAD`."
        )
    if file is None and allowed_signers:
        raise KorgError(
            "--allowed-signers needs a certificate.",
            "Make one with `korg seal mint --ssh-key FILE`.",
        )
    if file is not None and deep:
        raise KorgError(
            "--deep checks a project's store, and a file on its own has none.",
            "Drop the file's name and run it in the project, or name that with --repo.",
        )
    if file is None and key:
        raise KorgError("A project's ledger has no HMAC key.", "Drop --key, or name a file.")
    hmac_key = os.environ.get("KORG_LEDGER_HMAC_KEY", "") if key is None else key
    options = Options(
        hmac_key=os.fsencode(hmac_key) or None,
        pubkey=hex_option("--pubkey", pubkey),
        event_pubkey=hex_option("--pin-event-pubkey", pin_event_pubkey),
        anchors=read_anchors(anchors) if anchors else (),
        tsa_roots=[root.read_bytes() for root in tsa_root or ()],
        tip=hex_option("--tip", tip),
    )
    if file is None:
        project = find_project(GLOBAL.repo)
        verdict = verify_project(project, options)
        if deep:
            from korg.history.proof import inspect_store

            inspect_store(project, verdict)
    else:
        verdict = verify_file(or_stdin(file), options)
    _conclude(verdict, file, allowed_signers, against, as_json)


def verify_certificate(
    certificate: Path = argument("CERT", "The certificate; - for stdin.", required=True),
    pin: str | None = option("HEX", "The key that must have sealed it."),
    allowed_signers: Path | None = _ALLOWED,
    against: str | None = _AGAINST,
    tsa_root: list[Path] | None = _TSA_ROOTS,
    as_json: AsJson = False,
) -> None:
    """Check a certificate and print its claim. `korg verify` can check more."""
    roots = [root.read_bytes() for root in tsa_root or ()]
    options = Options(pubkey=hex_option("--pin", pin), tsa_roots=roots)
    verdict = verify_file(or_stdin(certificate), options)
    if verdict.kind != "korgcert":
        raise KorgError(
            f"{certificate} is not a certificate.", "`korg verify` checks journals and receipts."
        )
    _conclude(verdict, certificate, allowed_signers, against, as_json)


def _conclude(
    verdict: Verdict, file: Path | None, signers: Path | None, against: str | None, as_json: bool
) -> None:
    """Check the SSH signature and the diff, print the verdict, and exit by it."""
    allowed = parse_allowed_signers(signers.read_bytes(), str(signers)) if signers else None
    check_ssh_signature(verdict, allowed)
    if file is not None and against is not None:
        from korg.history.proof import check_against

        check_against(verdict, GLOBAL.repo or current_folder(), against, file)
    if as_json:
        emit_json(verdict.as_json())
    else:
        show_verdict(verdict)
    if not verdict.valid:
        raise Exit(1)


def hex_option(name: str, text: str | None) -> str | None:
    if text is None:
        return None
    if value := as_hex(text.strip().lower()):
        return value
    raise KorgError(
        f'{name} takes 64 hex digits, not "{one_line(text, 80)}".',
        "Give the whole value itself, not the name of a file that holds it.",
    )
