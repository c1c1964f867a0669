"""What was ignored stays private until git tracks it."""

import shutil

import pytest

from korg import open_project as open_api
from korg.history.project.stores import open_project
from korg.history.read.states import recorded_snapshot
from korg.workspace.trees.meta import private_paths
from tests.support.folders import git, write


def step(folder, files=None, cached=True):
    """The public and the private files after a step."""
    with open_api(folder) as project, project.session("agent:a@1") as session, session.step("edit"):
        write(folder, files or {})
    with open_project(folder) as project:
        if not cached:
            (project.path / "cache/scan").unlink()
        snapshot = recorded_snapshot(project.ledger)
        public = set(project.store.paths(snapshot.tree)) - {".gitignore"}
        return sorted(public), private_paths(project.store, snapshot)


@pytest.fixture
def repo(folder):
    git(folder, "init")
    return folder


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("rule", ["data/", "data/*"])
def test_it_outlasts_its_rule(repo, rule, cached):
    write(repo, dict.fromkeys(["creds.json", "data/.gitkeep", "data/a", "a.log", "venv/x"], "1"))
    git(repo, "add", "data/.gitkeep")
    step(repo, {".gitignore": f"creds.json\n{rule}\n*.log\nvenv"}, cached)
    (repo / ".gitignore").unlink()
    step(repo, cached=cached)
    private = ["creds.json", "data/a", "data/new/b"]
    assert step(repo, {"data/new/b": ""}, cached) == (["data/.gitkeep"], private)
    git(repo, "add", "creds.json")
    assert step(repo) == (["creds.json", "data/.gitkeep"], private[1:])


def test_it_outlasts_the_file(repo):
    step(repo, {".gitignore": "creds.json\ndata", "creds.json": "1", "data/a": ""})
    (repo / "creds.json").unlink()
    shutil.rmtree(repo / "data")
    step(repo, {".gitignore": ""})
    assert step(repo, {"creds.json": "2", "data/b": ""}) == ([], ["creds.json", "data/b"])


def test_a_folder_that_git_takes_over_is_public_again(repo):
    step(
        repo, {".gitignore": "docs\n*.key", "docs/a.md": "", "docs/sub/b.md": "", "docs/a.key": ""}
    )
    write(repo, {".gitignore": "*.key"})
    git(repo, "add", "docs")
    step(repo)
    public = ["docs/a.md", "docs/new.md", "docs/sub/b.md", "docs/sub/new.md"]
    assert step(repo, {"docs/new.md": "", "docs/sub/new.md": ""}) == (public, ["docs/a.key"])
