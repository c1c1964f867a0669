"""`korg seal mint --ssh-key` and `korg verify --allowed-signers`, with the real ssh-keygen."""

import json
import subprocess

import pytest

from korg.ledger.certificates.sealing import seal
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.verify.files import verify_file
from korg.ledger.verify.ssh import check_ssh_signature, parse_allowed_signers
from tests.ledger.verify.chains import OTHER_KEY, ledger, lines, save
from tests.ledger.verify.test_javascript import judge
from tests.support.programs import needs
from tests.support.ssh_keys import public, ssh_key
from tests.support.terminals import finish, spawn_korg

pytestmark = needs("ssh-keygen")

MINT = "seal", "mint", "journal", "--claim", "Done.", "-o", "cert.json"
VERIFY = "verify", "cert.json", "--allowed-signers", "allowed"


@pytest.fixture
def key(folder):
    save(folder / "journal", lines(ledger()))
    key = ssh_key(folder / "id")
    (folder / "allowed").write_text(f"ann@example.com {public(key)}\n")
    return key


def checked(path, allowed):
    verdict = verify_file(path)
    check_ssh_signature(verdict, allowed and parse_allowed_signers(allowed, "allowed"))
    return verdict


def test_the_verdict_names_the_principal_also_after_an_anchor(korg, key):
    korg(*MINT)
    assert "no SSH signature" in korg(*VERIFY, code=1).stdout
    korg("verify", "journal", "--allowed-signers", "allowed", code=1)
    korg(*MINT, "--ssh-key", key)
    assert "unconfirmed: give --allowed-signers" in korg("verify", "cert.json").stdout
    korg("seal", "anchor", "cert.json", "--repo", "./remote.git", "--commit", "a" * 40)
    shown = korg("seal", *VERIFY).stdout
    assert "signed by ann@example.com with SHA256:" in shown
    assert "(named by the SSH signature)" in shown


def test_which_entries_allow_a_key(korg, key, folder):
    korg(*MINT, "--ssh-key", key)
    mine, other = public(key), public(ssh_key(folder / "other"))
    for text, principal in {
        f'ann namespaces="git,korg-certificate" {mine}': "ann",
        f'ann namespaces="git" {mine}\nann-too {mine}': "ann-too",
        f'ann valid-before="20200101" {mine}\n"Ann Lee" {mine}': "Ann Lee",
        f"!bob@x,*@x {mine} a comment": "*@x",
    }.items():
        assert checked(folder / "cert.json", text.encode()).ssh_signer["principal"] == principal
    for encoding in ("utf-8-sig", "utf-16"):
        data = f"ann {mine}\r\n\r\n  \r\n# Bob\r\nbob {other}".encode(encoding)
        assert checked(folder / "cert.json", data).ssh_signer["principal"] == "ann"
    for text, why in {
        f"bob {other} {mine}": "not an allowed signer",
        f"# ann {mine}": "not an allowed signer",
        f'ann namespaces="git" {mine}': "namespace",
        f'ann valid-before="20200101" {mine}': "expired",
        f'ann valid-after="29990101" {mine}': "not yet valid",
    }.items():
        [error] = checked(folder / "cert.json", text.encode()).errors
        assert why in error


def test_a_key_that_an_allowed_authority_certified(korg, key, folder):
    authority = ssh_key(folder / "authority")
    subprocess.run(["ssh-keygen", "-qs", authority, "-I", "a", "-n", "ann@x", key], check=True)
    korg(*MINT, "--ssh-key", "id-cert.pub")
    verdict = checked(folder / "cert.json", f"*@x cert-authority {public(authority)}".encode())
    assert verdict.ssh_signer["principal"] == "ann@x"


@needs("node")
def test_both_verifiers_refuse_a_signature_of_something_else(korg, key, folder):
    korg(*MINT, "--ssh-key", key)
    path, sealer = folder / "cert.json", SigningKey.load(key_path())
    honest, fingerprint = (
        json.loads(path.read_text()),
        checked(path, None).ssh_signer["fingerprint"],
    )
    changes = [{"claim": "More."}, {"added": 1}, {"ssh_signature": "x"}, {"ssh_signature": None}]
    wrong = [seal(honest, OTHER_KEY), *(seal(honest | each, sealer) for each in changes)]
    for document in wrong:
        path.write_text(json.dumps(document))
        for allowed in (None, (folder / "allowed").read_bytes()):
            assert checked(path, allowed).errors == ["the SSH signature does not verify"]
    korg(*MINT, "--ssh-key", ssh_key(folder / "curve", "ecdsa"))
    assert checked(path, None).checks["ssh"]
    documents = [honest, json.loads(path.read_text()), *wrong]
    good, curve, *bad = judge(*((json.dumps(each).encode(), {}) for each in documents))
    assert good["status"] == curve["status"] == "valid"
    assert f"{fingerprint} is unconfirmed" in str(good["notChecked"])
    assert "only korg verify checks its kind of key" in str(curve["notChecked"])
    assert [each["problems"][0]["check"] for each in bad] == ["ssh"] * len(wrong)


def test_a_passphrase_is_asked_for_on_the_terminal(korg, key, folder):
    locked = ssh_key(folder / "locked", passphrase="open sesame")
    child = spawn_korg(folder, *MINT, "--ssh-key", locked)
    child.expect("passphrase")
    child.sendline("open sesame")
    finish(child, 0)
    assert checked(folder / "cert.json", f"ann {public(locked)}".encode()).valid


def test_a_public_key_signs_through_the_agent(korg, key, folder, monkeypatch):
    private = key.rename(folder / "elsewhere")
    assert "ssh-add -L" in korg(*MINT, "--ssh-key", "id.pub", code=2).stderr
    assert not (folder / "cert.json").exists()
    # A relative path, as that of a socket must be short.
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
    command = ["ssh-agent", "-D", "-a", "agent"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", private], cwd=folder, check=True)
            korg(*MINT, "--ssh-key", "id.pub")
        finally:
            agent.terminate()
    korg(*VERIFY)


def test_bad_files_and_a_missing_ssh_keygen(korg, key, folder):
    assert "no SSH key" in korg(*MINT, "--ssh-key", "gone", code=2).stderr
    assert "overwrite" in korg(*MINT, "--ssh-key", "id.pub", "-o", "id", code=2).stderr
    korg(*MINT, "--ssh-key", key)
    for name in ("id", "id.pub"):
        assert f"Line 1 of {name} is not" in korg(*VERIFY[:-1], name, code=2).stderr
    without = {"PATH": str(folder)}
    assert "Install OpenSSH" in korg(*VERIFY, env=without, code=2).stderr
    assert "SSH signature is unconfirmed" in korg("verify", "cert.json", env=without).stdout
