import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from korg.settings import SnapshotSettings
from korg.workspace.ignore import parse_patterns
from korg.workspace.scan.walk import Scan
from korg.workspace.trees.meta import private_paths
from tests.support.folders import commit, git, write
from tests.workspace.support import Space

NAMES = [
    "a",
    "b",
    "ab",
    "a.log",
    "B",
    "1",
    "a b",
    "a ",
    "#a",
    "!a",
    "*",
    "[a]",
    "é",
    "-",
    "]",
    "\\",
]
FOLDERS = ["", "d/", "d/d/", "d/e/", "e/", "e/d/e/"]
ATOMS = [
    *["a", "b", "d", "e", "d", "e", "*", "?", ".log", " ", "\\ ", "\\#", "\\!", "\\*", "é", "#"],
    *["[ab]", "[!a]", "[^d]", "[a-d]", "[d-a]", "[]a]", "[a-]", "[[:upper:]]", "[[:digit:]a]"],
    *["[", "\\", "\\\\", "[\\]]", "[[:nope:]]", "[/a]", "\\[a]"],
]
# Git versions disagree on two stars that touch other characters.
part = st.lists(st.sampled_from(ATOMS), min_size=1, max_size=2).map("".join)
part = part.filter(lambda text: "**" not in text) | st.sampled_from(["**", "*", "d", "e"])
rule = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(part, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " ", "\r"]),
).map("".join)
rules = st.lists(rule, max_size=5).map("\n".join)


def offered_by_git(root):
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    return sorted(os.fsdecode(listed).split("\0")[:-1])


@settings(max_examples=120)
@given(rules, rules, rules, rules, rules)
@example("", "", "*.log", "!a.log", "")
@example("a", "!a", "\ufeffb\r\n", "", "")
@example("", "", "d/**\n!d/e/\n!d/e/a", "", "**/e/**/a")
def test_the_tree_holds_what_git_would_offer(repo, space, home, user, exclude, top, d, e):
    if not (repo / "a").exists():
        write(repo, {folder + name: "" for folder in FOLDERS for name in NAMES})
        git(repo, "add", "d/e/b")
    write(home, {".config/git/ignore": user})
    write(repo, {".git/info/exclude": exclude, ".gitignore": top})
    write(repo, {"d/.gitignore": d, "e/.gitignore": e})
    assert space.paths() == offered_by_git(repo)


def test_many_stars_do_not_take_forever():
    assert parse_patterns(b"*a" * 40 + b"*b").verdict(b"a" * 250, is_folder=False) is None


def test_rules_apply_without_git(space, home):
    write(home, {".gitconfig": "[core]\nexcludesFile = ~/mine\n", "mine": "*.swp"})
    write(space.root, {".gitignore": "*.log", "a.log": "", ".a.swp": "", "a": ""})
    assert space.paths() == [".gitignore", "a"]
    assert space.meta().ignored == {"a.log", ".a.swp"}


def test_a_subfolder_of_a_repository_obeys_the_rules_above_it(repo, tmp_path):
    write(repo, {".gitignore": "*.log\n/web/out", "web/a.log": "", "web/b.log": "", "web/out": ""})
    git(repo, "add", "-f", "web/b.log")
    assert Space(tmp_path, "project/web").paths() == ["b.log"]


def test_a_project_that_its_repository_ignores_is_still_recorded(repo, tmp_path):
    write(repo, {".gitignore": "*", "notes/a": ""})
    assert Space(tmp_path, "project/notes").paths() == ["a"]


def test_folders_that_a_tool_rebuilds_are_never_entered(space, monkeypatch):
    names = ["dist/lib/.env", ".env/pyvenv.cfg", ".env/bin/python", "s/a"]
    write(space.root, {".gitignore": "dist/\n.env"} | dict.fromkeys(names, ""))
    entered, listed = [], Scan._names
    monkeypatch.setattr(Scan, "_names", lambda s, v: entered.append(v.path) or listed(s, v))
    assert space.meta().ignored == {"dist/", ".env/"}
    assert entered == [b"", b"s/", b".env/"]


@pytest.mark.parametrize(
    ("include", "expected"),
    [
        ((".env", ".env.*"), [".env", "api/.env.local"]),
        (("data/dev.db",), ["data/dev.db"]),
        (("data/**/*.db", "!huge.db"), ["data/deep/x.db", "data/dev.db"]),
        (("data/", "!data/deep/"), ["data/dev.db", "data/huge.db"]),
        ((), []),
    ],
)
def test_included_files_are_private(space, include, expected):
    space.settings = SnapshotSettings(include=include, max_ignored_mb=0)
    names = [".env", "api/.env.local", "data/dev.db", "data/huge.db", "data/deep/x.db"]
    snapshot = space.snapshot({".gitignore": ".env*\ndata"} | dict.fromkeys(names, "secret"))
    assert private_paths(space.store, snapshot) == expected
    assert space.store.paths(snapshot.tree) == [".gitignore"]


def test_tracking_an_ignored_file_moves_it_into_the_tree(repo, space):
    space.snapshot({".gitignore": ".env\nout/", ".env": "", "out/a": "", "out/b": ""})
    commit(repo)
    git(repo, "add", "-f", ".env", "out/a")
    assert space.paths() == [".env", ".gitignore", "out/a"]
    git(repo, "rm", "--cached", ".env", "out/a")
    assert space.paths() == [".gitignore"]
