import shutil

import pytest

from korg.runtime.environment.files import borrowed_paths
from korg.runtime.sandbox.bubblewrap import sandbox_works
from tests.support.folders import git


@pytest.fixture(params=[False, True], ids=["unconfined", "confined"])
def confine(request):
    if request.param and not sandbox_works():
        pytest.skip("bubblewrap is missing or cannot start")
    return request.param


@pytest.fixture
def worktree(folder, home):
    """Make a git worktree of the project under KORG_HOME, without the paths that korg borrows."""

    def make(name="builder", without=()):
        repository, tree = home / ".korg/run/repository", home / ".korg/run" / name
        shutil.copytree(folder, repository, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        for path in (*borrowed_paths(folder), *without):
            shutil.rmtree(repository / path, ignore_errors=True)
            (repository / path).unlink(missing_ok=True)
        git(repository, "init", "-b", "main")
        git(repository, "add", "-A")
        git(repository, "commit", "--allow-empty", "-m", "the snapshot")
        git(repository, "worktree", "add", "--detach", str(tree))
        return tree

    return make
