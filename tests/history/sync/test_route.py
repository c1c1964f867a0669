"""Sync reaches a remote with the repository's git settings, and keeps their secrets."""

import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.folders import git

SECRET = "plum'tree=77"
# Stands in for ssh: it ignores the host, and runs the command here.
SSH = '#!/bin/sh\nfor last; do :; done\necho "Warning: a new host" >&2\neval "$last"\n'


@pytest.fixture
def configure(ann):
    git(ann.folder, "init")
    ann.edit({"app.py": "two\n"})
    return lambda *setting: git(ann.folder, "config", "--add", *setting)


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)


def test_ssh_command_and_rewritten_urls(ann, remote, configure, home):
    script(ann.folder / ".git/tunnel", SSH)
    (home / "work").write_text("[core]\nsshCommand = .git/tunnel\n[ssh]\nvariant = simple\n")
    (home / ".gitconfig").write_text(
        f'[includeIf "gitdir:{ann.folder}/"]\npath = work\n'
        '[url "/a-second-rewrite/"]\ninsteadOf = 127.0.0.1:\n'
    )
    configure("remote.origin.url", f"team:{remote.name}")
    configure("url./too-short/.insteadOf", "te")
    configure(f"url.127.0.0.1:{remote.parent}/.insteadOf", "team:")
    ann.korg("sync", "push", "origin", "--yes")
    assert "refs/korg/" in git(remote, "for-each-ref")
    ann.korg("sync", "pull", f"team:{remote.name}")
    failed = ann.korg("sync", "pull", "team:gone.git", code=2).stderr
    assert "does not appear to be a git repository" in failed
    configure(f"url.{ann.folder}.pushInsteadOf", f"team:{remote.name}")
    assert "own repository" in ann.korg("sync", "push", "origin", code=2).stderr


def test_the_reason_of_a_refusing_remote_is_shown(ann, remote, configure):
    (remote / "hooks").mkdir()
    script(remote / "hooks/pre-receive", "#!/bin/sh\necho Welcome\necho Over quota\nexit 1\n")
    assert "Over quota" in ann.korg("sync", "push", remote, "--yes", code=2).stderr
    configure("core.sshCommand", "no-such-program -p plumtree")
    failed = ann.korg("sync", "pull", "127.0.0.1:x.git", code=2).stderr
    assert "not found" in failed
    assert "plumtree" not in failed


@pytest.mark.parametrize("source", ["url", "token", "helper"])
def test_secrets_reach_the_server_only(ann, configure, home, tmp_path, source):
    heard = []

    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers)
            self.send_response(403 if "Authorization" in self.headers else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"No entry with {self.headers['X-Pass']}\n".encode())

    # Git logs its own command line there, and those of the programs that it starts.
    log = tmp_path / "commands"
    (home / ".gitconfig").write_text(
        f"[http]\nextraHeader = X-Once: 1\n[trace2]\nnormalTarget = {log}\n"
    )
    with HTTPServer(("127.0.0.1", 0), Host) as host:
        login = {"url": "ann:plum%74ree@", "token": "plumtree@", "helper": ""}[source]
        configure("remote.origin.url", f"http://{login}127.0.0.1:{host.server_port}/x.git")
        configure("remote.origin.proxy", "")
        configure("http.extraHeader", f"X-Pass: {SECRET}")
        if source == "helper":
            (ann.folder / ".git/login").write_text("username=ann\npassword=plumtree\n")
            configure("credential.helper", "!f() { cat .git/login; }; f")
        log.unlink(missing_ok=True)
        threading.Thread(target=host.serve_forever, args=[0.01]).start()
        try:
            failed = ann.korg("sync", "pull", "origin", code=2).stderr
        finally:
            host.shutdown()
    sent = b"plumtree:" if source == "token" else b"ann:plumtree"
    assert heard[-1]["Authorization"] == f"Basic {b64encode(sent).decode()}"
    assert (heard[-1]["X-Pass"], heard[-1].get_all("X-Once")) == (SECRET, ["1"])
    assert "403" in failed
    assert "No entry" in failed
    copies = [path for path in ann.home.rglob("*") if path.is_file()]
    assert copies
    assert "remote-http" in log.read_text()
    for data in (failed.encode(), *(path.read_bytes() for path in (log, *copies))):
        assert b"plum" not in data
