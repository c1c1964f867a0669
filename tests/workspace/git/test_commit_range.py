import pytest

from korg.errors import KorgError
from korg.workspace.git.commit_range import read_commit_range
from tests.support.folders import commit, contents, git, write
from tests.support.pull_requests import base


@pytest.fixture
def branched(repo):
    base(repo, {"a": "1\n"})
    for text in ("2\n", "3\n"):
        write(repo, {"a": text})
        commit(repo)
    return repo


def test_nothing_of_the_repository_is_run_written_or_believed(branched, tmp_path, monkeypatch):
    expected = read_commit_range(branched, "main..HEAD").changes()
    git(branched, "update-index", "--split-index")
    git(branched, "replace", "HEAD", "main")
    write(branched, {".gitattributes": "* filter=x diff=x\n"})
    for key in ("core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.smudge"):
        git(branched, "config", key, f"touch {tmp_path}/ran")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "ran"))
    times = {path: path.stat().st_mtime_ns for path in (branched / ".git").rglob("*")}

    span = read_commit_range(branched, "main..HEAD")
    [change] = span.changes()

    assert [change] == expected
    assert dict(span.blobs([change.after])) == {change.after: b"3\n"}
    assert span.renames() == {}
    assert not (tmp_path / "ran").exists()
    assert times == {path: path.stat().st_mtime_ns for path in (branched / ".git").rglob("*")}


def test_a_shallow_clone_serves_once_it_holds_the_merge_base(branched, tmp_path):
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", branched.as_uri(), "clone")
    clone = tmp_path / "clone"
    for span in ("origin/main..HEAD", "HEAD~2..HEAD"):
        with pytest.raises(KorgError) as raised:
            read_commit_range(clone, span)
        assert "--unshallow" in raised.value.hint
    git(clone, "fetch", "--deepen=2")
    assert (
        read_commit_range(clone, "origin/main..").base == git(branched, "rev-parse", "main").strip()
    )


def test_a_partial_clone_fetches_nothing(branched, tmp_path):
    git(branched, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", "--no-checkout", branched.as_uri(), "clone")
    before = contents(tmp_path / "clone/.git")
    span = read_commit_range(tmp_path / "clone", "origin/main..HEAD")
    [change] = span.changes()
    with pytest.raises(KorgError, match="lacks the blob"):
        span.crlf_ids([change.after])
    assert contents(tmp_path / "clone/.git") == before
