import pytest

from korg.errors import KorgError
from korg.ledger.anchors.remotes import commit_of, remote_of


@pytest.mark.parametrize(
    "repo", ["ann/app", "ann/app.git", "github.com/ann/app", "https://github.com/ann/app/"]
)
def test_short_form_means_github(repo):
    assert remote_of(repo) == "https://github.com/ann/app.git"


@pytest.mark.parametrize(
    "repo",
    [
        "https://git.example:8443/a/b.git",
        "ssh://git@git.example/a",
        "git@git.example:a/b.git",
        "git://git.example/a",
        "file:///srv/my repo",
        "/srv/my repo",
    ],
)
def test_other_remotes_are_kept(repo):
    assert remote_of(repo) == repo


@pytest.mark.parametrize(
    "repo",
    [
        "--upload-pack=x",
        "-a/b",
        "ext::x",
        "fd::3",
        "helper://git.example/a",
        "ssh://-oX=y/a",
        "-oX=y:a",
        "git.example:-a",
        "https://me:secret@git.example/a",
        "https://secret@git.example/a",
        "/srv/a\nb",
        "/srv/\0",
        "origin",
        "",
        None,
    ],
)
def test_options_helpers_and_secrets_are_refused(repo):
    with pytest.raises(KorgError, match="not in a form"):
        remote_of(repo)


@pytest.mark.parametrize("commit", ["HEAD", "--all", "abc", "abcdef0^", "abcdef0\n", None])
def test_commit_must_be_hex(commit):
    with pytest.raises(KorgError, match="hex digits"):
        commit_of(commit)
