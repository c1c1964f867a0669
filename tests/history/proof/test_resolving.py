import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from korg.errors import KorgError
from korg.history.proof.resolving import resolve_anchors
from tests.support.folders import commit, contents, git, write

A, B, C, D = (digit * 64 for digit in "abcd")


def anchor(repo, commit, entry_hash=A):
    found = {"seq_id": 1, "entry_hash": entry_hash, "kind": "git-tip"}
    return found | {"repo": str(repo), "commit": commit}


def resolved(*anchors, timeout=60):
    return resolve_anchors(anchors, timeout, lambda _: None)


def committed(repo, files, message="work"):
    write(repo, files)
    commit(repo, message)
    return git(repo, "rev-parse", "HEAD").strip()


def test_only_the_commit_that_introduces_a_hash_witnesses_it(repo):
    root = committed(repo, {"tips é": f"tip {A}\r\n"})
    git(repo, "switch", "-c", "side")
    side = committed(repo, {"side": B})
    git(repo, "switch", "main")
    copying = committed(repo, {"copy": A, "binary": f"\0{D}"}, message=C)
    git(repo, "merge", "--no-commit", "side")
    merge = committed(repo, {"merged": C})
    removing = committed(repo, {"merged": ""})
    cases = [
        (root, A, None),
        (side[:8].upper(), B, None),
        (merge, C, None),
        (copying, A, f"its parent {root[:12]} holds it"),
        (merge, B, f"its parent {side[:12]} holds it"),
        (copying, C, "No text file"),
        (copying, D, "No text file"),
        (removing, C, "No text file"),
    ]
    found = resolved(*(anchor(repo.as_uri(), sha, entry_hash) for sha, entry_hash, _ in cases))
    for resolution, (_, _, problem) in zip(found, cases, strict=True):
        assert resolution.witnessed == (problem is None)
        assert problem is None or problem in resolution.problem
    assert found[0].path == "tips é"
    assert found[0].unproven_date == git(repo, "log", "-1", "--format=%cI", root).strip()


def test_commit_counts_only_on_a_branch_or_under_a_tag(repo):
    committed(repo, {"a": ""})
    dropped = committed(repo, {"a": A})
    git(repo, "update-ref", "refs/pull/1/head", dropped)
    git(repo, "reset", "--hard", "HEAD^")
    assert "No branch or tag" in resolved(anchor(repo, dropped))[0].problem
    git(repo, "tag", "-am", "kept", "kept", dropped)
    assert resolved(anchor(repo, dropped))[0].witnessed


def test_sha256_repository_is_resolved(folder):
    git(folder, "init", "--object-format=sha256")
    assert resolved(anchor(folder, committed(folder, {"a": A})))[0].witnessed


def test_repository_of_a_calling_hook_is_left_alone(repo, monkeypatch):
    sha = committed(repo, {"a": A})
    before = contents(repo, skip=())
    monkeypatch.setenv("GIT_DIR", str(repo / ".git"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(repo / ".git/objects"))
    assert resolved(anchor(repo, sha))[0].witnessed
    assert contents(repo, skip=()) == before


def test_bad_anchors_do_not_stop_good_ones_and_refused_remotes_are_not_fetched(repo):
    sha, fetched = committed(repo, {"a": A}), []
    remotes = ["ext::true", "--upload-pack=true", repo / "missing", repo]
    anchors = [anchor(repo, "--all"), *(anchor(remote, sha) for remote in remotes)]
    found = resolve_anchors(anchors, 60, fetched.append)
    assert [each.witnessed for each in found] == [False, False, False, False, True]
    assert fetched == [str(repo / "missing"), str(repo)]
    assert "git fetch failed" in found[3].problem


def test_too_many_remotes_are_refused(tmp_path):
    with pytest.raises(KorgError, match="more than 20"):
        resolved(*(anchor(tmp_path / str(number), "a" * 40) for number in range(21)))


def test_silent_server_runs_out_of_time():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"git://127.0.0.1:{silent.getsockname()[1]}/a"
        assert "ran out of time" in resolved(anchor(url, "a" * 40), timeout=0.3)[0].problem


def test_server_that_wants_a_password_gets_no_prompt(tmp_path, monkeypatch):
    class Locked(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    write(tmp_path, {"ask": f"#!/bin/sh\ntouch {tmp_path}/asked\n"})
    (tmp_path / "ask").chmod(0o755)
    for name in ("GIT_ASKPASS", "SSH_ASKPASS"):
        monkeypatch.setenv(name, str(tmp_path / "ask"))
    with HTTPServer(("127.0.0.1", 0), Locked) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        [found] = resolved(anchor(f"http://127.0.0.1:{server.server_port}/a", "a" * 40))
        server.shutdown()
    assert "prompts disabled" in found.problem
    assert not (tmp_path / "asked").exists()
