import os
import subprocess

import pytest

from korg.runtime.commands.runner import Runner
from korg.runtime.environment import files
from korg.runtime.environment.files import borrowed_paths, environment_folders
from tests.support.folders import commit, contents, git, write
from tests.support.programs import needs

CRATE = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/main.rs": 'fn main() { println!("0"); }\n',
}


def test_environments_are_found_by_their_marks_whether_or_not_they_are_ignored(folder):
    write(folder, CRATE | {".gitignore": ".venv/\n", "target/debug/app": "", "docs/target/a": ""})
    write(folder, {".venv/pyvenv.cfg": "", "api/py/pyvenv.cfg": "", "venv/source.py": ""})
    write(folder, {"web/node_modules/a/node_modules/b/index.js": ""})
    assert environment_folders(folder) == [".venv", "api/py", "target", "web/node_modules"]
    assert {"Cargo.lock", "target"} <= set(borrowed_paths(folder))


def test_a_tracked_file_is_never_borrowed(repo):
    write(repo, {"a/_version.py": ""})
    commit(repo)
    write(repo, {".gitignore": "_version.py\n", "b/_version.py": "", "b/__init__.py": ""})
    assert borrowed_paths(repo) == ["b/_version.py"]


def test_build_products_are_borrowed_and_other_ignored_files_are_not(folder, worktree, sandbox):
    write(folder, {".gitignore": "_version.py\n*.so\n.env\n*.db\n", "app/__init__.py": ""})
    write(folder, {"app/_version.py": "1", "app/fast.so": "2", ".env": "3", "app/user.db": "4"})
    with Runner(folder, tree := worktree(), sandbox=sandbox) as runner:
        assert runner.run("cat app/_version.py app/fast.so", 30).output == "12"
    added = git(tree, "ls-files", "--others").split()
    assert added == borrowed_paths(folder) == ["app/_version.py", "app/fast.so"]


@needs("cargo")
@pytest.mark.parametrize("in_place", [False, True], ids=["worktree", "in place"])
def test_cargo_sees_an_edit_with_an_old_mtime_and_leaves_the_users_target_alone(
    folder, worktree, sandbox, in_place
):
    write(folder, CRATE)
    subprocess.run(["cargo", "build", "-q", "--target-dir", "target"], cwd=folder, check=True)
    tree, untouched = folder if in_place else worktree(), contents(folder / "target")
    with Runner(folder, tree, sandbox=sandbox) as runner:
        for value in (1, 2):
            write(tree, {"src/main.rs": CRATE["src/main.rs"].replace("0", str(value))})
            os.utime(tree / "src/main.rs", (1, 1))
            assert runner.run("cargo build -q && ./target/debug/app", 120).output == f"{value}\n"
    assert contents(folder / "target") == untouched


def test_small_ignored_files_beside_tracked_ones_are_borrowed(repo, worktree, sandbox):
    write(repo, {".gitignore": "*.mo\ntable.json\n", "locale/de.po": "", "app.py": ""})
    commit(repo)
    write(repo, {"locale/de.mo": "\0Hallo", "table.json": "[]"})
    with Runner(repo, worktree(), sandbox=sandbox) as runner:
        assert runner.run("cat locale/de.mo table.json", 30).output == "\0Hallo[]"


def test_private_large_and_secret_looking_files_are_not_borrowed(repo):
    settings = (
        '[policy]\ndeny_read = ["salaries.csv", "*.so"]\n[snapshot]\ninclude = ["mine.txt"]\n'
    )
    write(repo, {"korg.toml": settings, "app/a.py": "", ".tool/a.json": ""})
    commit(repo)
    names = ["salaries.csv", "fast.so", "mine.txt", "server.pem", "id_rsa", ".netrc", "a.pyc"]
    names += ["api_key.txt", "local_settings.py", "out/a.txt", "tokenizer.json"]
    write(repo, {f"app/{name}": "" for name in names} | {".tool/b.json": ""})
    write(repo, {"app/config.py": "DB = 'postgres://me:hunter2secret@db/app'\n"})
    write(repo, {"app/big.bin": "x" * (files.MAX_LOOSE_FILE_BYTES + 1), ".git/info/exclude": "*\n"})
    (repo / "app/link").symlink_to("server.pem")
    assert borrowed_paths(repo) == ["app/tokenizer.json"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_LOOSE_FILES", 2), ("MAX_LOOSE_BYTES", 25)])
def test_borrowing_stops_at_its_limits(folder, monkeypatch, limit, value):
    write(folder, {".gitignore": "*.mo\n"} | {f"{name}.mo": "x" * 10 for name in "abc"})
    monkeypatch.setattr(files, limit, value)
    assert borrowed_paths(folder) == ["a.mo", "b.mo"]
