import venv

import pytest

from korg.history.forks.lifecycle import create_fork
from korg.runtime.commands.runner import Runner
from korg.runtime.environment.borrowing import lender_of
from korg.runtime.leader.worktrees import RunWorktrees
from tests.history.recordings import session
from tests.support.folders import write

IMPORTS = "python -c 'import app, dep; print(app.WHO, dep.NAME)'"


@pytest.fixture
def fork(folder, tmp_path):
    """Of a project that is installed, editable, in its own virtualenv."""
    venv.create(folder / ".venv", symlinks=True)
    site = next(folder.glob(".venv/lib/*/site-packages"))
    write(site, {"app.pth": f"{folder}/src\n", "dep.py": "NAME = 'dep'"})
    write(folder, {".gitignore": ".venv\nnode_modules\n", "node_modules/m/index.js": "module"})
    write(folder, {"src/app.py": "WHO = 'parent'"})
    with session(folder) as parent, create_fork(parent.project, None, tmp_path / "try") as made:
        write(made.root, {"src/app.py": "WHO = 'fork'"})
        yield made


def test_commands_get_the_parents_packages_and_the_forks_code(fork, sandbox):
    with Runner(fork.root, fork.root, sandbox=sandbox) as runner:
        assert runner.run(IMPORTS, 60).output.strip() == "fork dep"
    assert sorted(path.name for path in fork.root.iterdir()) == [".gitignore", "src"]
    with session(fork.root) as recorder:
        tree = recorder.folder.snapshot().tree
    with RunWorktrees(fork, "run").worktree("builder", tree) as worktree:
        write(worktree.root, {"src/app.py": "WHO = 'worktree'"})
        edited = worktree.snapshot().tree
        with Runner(fork.root, worktree.root, sandbox=sandbox) as runner:
            ran = runner.run(f"{IMPORTS}; cat {fork.root}/node_modules/m/index.js", 60)
        assert ran.output.split() == ["worktree", "dep", "module"]
        assert worktree.snapshot().tree == edited


def test_a_fork_borrows_until_it_has_an_environment(fork, folder, tmp_path):
    with create_fork(fork, None, tmp_path / "second") as second:
        assert lender_of(second.root) == folder
        write(fork.root, {"node_modules/own.js": ""})
        assert lender_of(second.root) == lender_of(fork.root) == fork.root
