import shutil

import pytest

from korg.runtime.environment.files import borrowed_paths
from korg.runtime.sandbox import BACKENDS
from tests.support.folders import git
from tests.support.sandboxes import usual_sandbox, works


@pytest.fixture(
    params=[None, usual_sandbox() or BACKENDS[0]], ids=lambda name: name or "unconfined"
)
def sandbox(request):
    if request.param and not works(request.param):
        pytest.skip(f"{request.param} does not work here")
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
