"""Signs a certificate with an SSH key, and checks that signature, through `ssh-keygen -Y`."""

import base64
import codecs
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from korg.errors import KorgError
from korg.ledger.canonical import Json, canonical
from korg.ledger.certificates import seal
from korg.ledger.keys import SigningKey
from korg.ledger.untrusted import as_object
from korg.ledger.verify.verdict import Verdict
from korg.text import one_line

NAMESPACE = "korg-certificate"
FIELD = "ssh_signature"

_ARMOR = re.compile(
    r"-----BEGIN SSH SIGNATURE-----\n([A-Za-z0-9+/=\n]{1,65536})-----END SSH SIGNATURE-----\n"
)
_SIGNER_LINE = re.compile(r"\S.*\s(?:ssh|ecdsa|sk|rsa|webauthn)-\S+\s+AAAA")


class _NoSshKeygen(KorgError):
    def __init__(self) -> None:
        super().__init__(
            "SSH signatures need the ssh-keygen of OpenSSH 8.2 or later on the PATH.",
            "Install OpenSSH, which Debian and Ubuntu call openssh-client.",
        )


def sign_with_ssh(certificate: Json, ssh_key: Path, key: SigningKey) -> Json:
    """Adds an SSH signature to a certificate that `key` sealed, and seals it again."""
    if not ssh_key.exists():
        raise KorgError(f"There is no SSH key {ssh_key}.", "Name one such as ~/.ssh/id_ed25519.")
    with TemporaryDirectory(prefix="korg-ssh-") as folder:
        (message := Path(folder, "certificate")).write_bytes(_signed_bytes(certificate))
        # On a terminal, ssh-keygen asks for a passphrase or for a touch of a hardware key.
        done = _ssh_keygen(
            *("sign", "-q", "-n", NAMESPACE, "-f", ssh_key, message),
            stdin=None if os.isatty(0) else subprocess.DEVNULL,
            stderr=None if os.isatty(2) else subprocess.PIPE,
        )
        if done.returncode:
            said = os.fsdecode(done.stderr or b"").strip().rpartition("\n")[2].rstrip(".")
            raise KorgError(
                one_line(f"ssh-keygen could not sign with {ssh_key}{said and f' ({said})'}."),
                "Give a private key with LF line ends that only you can read, or a public key "
                "that `ssh-add -L` lists, with no byte order mark in either. "
                "A passphrase needs a terminal or the agent.",
            )
        return seal(certificate | {FIELD: message.with_suffix(".sig").read_text()}, key)


def parse_allowed_signers(data: bytes, name: str) -> list[str]:
    """The entries of an allowed-signers file, in whichever encoding an editor saved it."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    entries = []
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if not line or line.startswith("#"):
            continue
        if not _SIGNER_LINE.match(line):
            # Not quoted, as the file may be a private key.
            raise KorgError(
                f"Line {number} of {name} is not an allowed signer.",
                "Give a name and then a public key, as in `you@example.com ssh-ed25519 AAAA…`.",
            )
        entries.append(line)
    return entries


def check_ssh_signature(verdict: Verdict, allowed: Sequence[str] | None) -> None:
    """Checks a certificate's SSH signature. With `allowed`, one of those must have made it."""
    envelope = verdict.envelope or {}
    if FIELD not in envelope:
        if allowed is not None:
            verdict.fail("ssh", "it has no SSH signature, but allowed signers are given")
            verdict.hint = verdict.hint or "`korg seal mint --ssh-key FILE` signs a certificate."
        return
    if not (key := _public_key(envelope[FIELD])):
        verdict.fail("ssh", "the SSH signature does not verify")
        return
    digest = base64.b64encode(hashlib.sha256(key).digest()).decode()
    fingerprint, message = f"SHA256:{digest.rstrip('=')}", _signed_bytes(envelope)
    with TemporaryDirectory(prefix="korg-ssh-") as folder:
        (signature := Path(folder, "signature")).write_text(envelope[FIELD])
        try:
            done = _ssh_keygen("check-novalidate", "-n", NAMESPACE, "-s", signature, input=message)
        except _NoSshKeygen:
            if allowed is not None:
                raise
            verdict.notes.append("The SSH signature is unconfirmed: checking it needs ssh-keygen.")
            return
        if done.returncode:
            verdict.fail("ssh", "the SSH signature does not verify")
            return
        principal, why = _principal(allowed or (), key, signature, message)
    verdict.ran("ssh")
    verdict.ssh_signer = {"fingerprint": fingerprint, "principal": principal}
    if allowed is not None and principal is None:
        verdict.fail("ssh", f"the SSH key {fingerprint} is not an allowed signer{why}")
    elif principal and verdict.valid:
        for signer in verdict.signers:
            if signer.pubkey == envelope["seal"]["pubkey"].lower() and not signer.confirmed_by:
                signer.confirmed_by = "named by the SSH signature"


def _signed_bytes(certificate: Json) -> bytes:
    """What the SSH key signs, which covers the events through `tip`.

    Anchors are added later. The seal's key is signed instead, so only its holder can add one.
    """
    left_out = ("events", "anchors", FIELD)
    signed = {name: value for name, value in certificate.items() if name not in left_out}
    return canonical(signed | {"seal": as_object(certificate.get("seal")).get("pubkey")})


def _public_key(signature: object) -> bytes:
    """The key that a signature names (OpenSSH's PROTOCOL.sshsig), or no bytes if it is none."""
    armor = _ARMOR.fullmatch(signature) if isinstance(signature, str) else None
    try:
        blob = base64.b64decode(armor[1]) if armor else b""
    except ValueError:
        return b""
    return blob[14 : 14 + int.from_bytes(blob[10:14])]


def _principal(
    allowed: Sequence[str], key: bytes, signature: Path, message: bytes
) -> tuple[str | None, str]:
    """Who may sign with `key`, or else why its entry does not count.

    Dates are compared with the present, because the signer chooses `issued_at`.
    """
    entry, spelled, why = signature.with_name("entry"), base64.b64encode(key).decode(), ""
    files = "-f", entry, "-s", signature
    # One at a time, as find-principals stops at a key's first entry, even for another namespace.
    for line in allowed:
        if spelled not in line and "cert-authority" not in line.lower():
            continue
        entry.write_text(f"{line}\n", encoding="utf-8")
        done = _ssh_keygen("find-principals", *files, input=b"")
        for name in done.stdout.decode(errors="replace").splitlines():
            if not name.startswith("!"):
                done = _ssh_keygen("verify", *files, "-n", NAMESPACE, "-I", name, input=message)
                if done.returncode == 0:
                    return name, ""
        if said := re.search(r"entry:1: ([^\r\n]+)", done.stderr.decode(errors="replace")):
            why = f": {said[1]}"
    return None, why


def _ssh_keygen(*args: str | Path, **streams: Any) -> subprocess.CompletedProcess[bytes]:
    if shutil.which("ssh-keygen") is None:
        raise _NoSshKeygen
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    done = subprocess.run(["ssh-keygen", "-Y", *args], **streams)
    if done.returncode and b"usage: ssh-keygen" in (done.stderr or b""):
        raise _NoSshKeygen
    return done
