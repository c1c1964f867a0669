"""`korg verify` and `korg-verify`."""

import os
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from korg.cli.options import GLOBAL, AsJson
from korg.cli.output import emit_json, out
from korg.errors import KorgError
from korg.history.projects import find_project
from korg.history.verification import verify_project
from korg.ledger.verify import Options, Signer, Verdict, read_anchors, verify_file
from korg.ledger.verify.fields import as_hex
from korg.text import one_line

ERRORS_SHOWN = 8

_WITNESSES = {
    "tip": "the given tip",
    "anchor": "an anchor",
    "head": "the signed head",
    "seal": "the seal",
    "signature": "the signed tip",
}
_SIGNED = {"events": "signed", "seal": "sealed", "signature": "signed the tip of"}


def command(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="A journal, receipt or certificate; - for stdin. Default: the project's ledger.",
        ),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The file's HMAC key. Default: $KORG_LEDGER_HMAC_KEY."),
    ] = None,
    pubkey: Annotated[
        str | None,
        typer.Option(
            metavar="HEX",
            help="The key that must have signed the certificate, the receipt, "
            "or every event of the journal.",
        ),
    ] = None,
    pin_event_pubkey: Annotated[
        str | None, typer.Option(metavar="HEX", help="The key that must have signed every event.")
    ] = None,
    anchors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Anchors that the events must match.")
    ] = None,
    tip: Annotated[
        str | None, typer.Option(metavar="HASH", help="The hash that the last event must have.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the project's ledger, or any journal, receipt or certificate."""
    if file is None and key:
        raise KorgError("A project's ledger has no HMAC key.", "Drop --key, or name a file.")
    hmac_key = os.environ.get("KORG_LEDGER_HMAC_KEY", "") if key is None else key
    options = Options(
        hmac_key=os.fsencode(hmac_key) or None,
        pubkey=_hex("--pubkey", pubkey),
        event_pubkey=_hex("--pin-event-pubkey", pin_event_pubkey),
        anchors=read_anchors(anchors) if anchors else (),
        tip=_hex("--tip", tip),
    )
    if file is None:
        verdict = verify_project(find_project(GLOBAL.repo), options)
    else:
        verdict = verify_file(Path("/dev/stdin") if str(file) == "-" else file, options)
    if as_json:
        emit_json(verdict.as_json())
    else:
        show_verdict(verdict)
    if not verdict.valid:
        raise typer.Exit(1)


def show_verdict(verdict: Verdict) -> None:
    # Scripts match the first line and the problems, so their counts are plain digits.
    if verdict.valid:
        facts = f" — {verdict.event_count} events, hash-chain + DAG intact"
        out.print(Text.assemble((f"✓ {verdict.kind} VALID", "bold green"), facts))
    else:
        facts = f" — {verdict.error_count} problem(s):"
        out.print(Text.assemble((f"✗ {verdict.kind} INVALID", "bold red"), facts))
    for error in verdict.errors[:ERRORS_SHOWN]:
        out.print(f"    - {one_line(error)}")
    if verdict.error_count > ERRORS_SHOWN:
        out.print(f"    … and {verdict.error_count - ERRORS_SHOWN} more")
    for signer in verdict.signers:
        _show_signer(signer, verdict.valid)
    if verdict.valid:
        _show_end(verdict)
    for note in verdict.notes:
        _show_fact("note", one_line(note))


def _hex(flag: str, text: str | None) -> str | None:
    if text is None:
        return None
    if value := as_hex(text.strip().lower()):
        return value
    raise KorgError(
        f'{flag} takes 64 hex digits, not "{one_line(text, 80)}".',
        "Give the whole value itself, not the name of a file that holds it.",
    )


def _show_signer(signer: Signer, valid: bool) -> None:
    first, last = signer.seq_first, signer.seq_last
    seqs = f"seq {first}" if first == last else f"seq {first} to {last}"
    # In an invalid file, the range may span an event that this key never signed.
    verb = _SIGNED[signer.signed] if valid else "appears at"
    did = f"{verb} {'events' if first is None or last is None else seqs}"
    if signer.confirmed_by:
        _show_fact("signer", f"{signer.pubkey} {did} ({signer.confirmed_by})")
    else:
        _show_fact("signer", f"{signer.pubkey} {did}", " (unconfirmed: nobody pinned this key)")


def _show_end(verdict: Verdict) -> None:
    _show_fact("tip", str(verdict.tip))
    if verdict.end_proven_by:
        _show_fact("end", f"matches {_WITNESSES[verdict.end_proven_by]}")
    else:
        _show_fact("end", "", "unproven: later events could have been cut off; check with --tip")


def _show_fact(label: str, text: str, warning: str = "") -> None:
    out.print(Text.assemble((f"  {label:<7}", "dim"), text, (warning, "yellow")))
