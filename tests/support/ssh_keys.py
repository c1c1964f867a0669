"""SSH keys that a test makes for itself."""

import subprocess


def ssh_key(path, kind="ed25519", passphrase=""):
    command = ["ssh-keygen", "-q", "-a", "1", "-t", kind, "-N", passphrase, "-C", "", "-f", path]
    subprocess.run(command, check=True)
    return path


def public(key):
    return key.with_suffix(".pub").read_text().strip()
