"""Ignored files are stored as private files, within a budget, unless a tool rebuilds them."""

import os
import random
import shutil

import pytest

from korg.settings import SnapshotSettings, load_settings
from korg.workspace.objects import SnapshotBudget
from korg.workspace.scan import storing
from korg.workspace.scan.folder import Folder
from korg.workspace.scan.walk import Scan
from korg.workspace.scan.watched import WatchedFolder
from korg.workspace.trees.meta import private_paths, read_meta
from tests.support.folders import write

KIB = 1 << 10


def seen(space, snapshot=None):
    snapshot = snapshot or space.snapshot()
    return private_paths(space.store, snapshot), read_meta(space.store, snapshot).skipped


def test_all_but_what_a_tool_rebuilds_is_protected(space):
    kept = ["data/db/000003.log", "data/run.log", "data/target/fr.txt", "out/result"]
    kept += ["src/build/local.yaml"]
    rebuilt = ["node_modules/x/i.js", "build/a", "dist/a", "a.log", "data/__pycache__/a.pyc"]
    marked = ["py/pyvenv.cfg", "py/bin/python", "data/c/CACHEDIR.TAG", "uv/pyvenv.cfg", "uv/bin/x"]
    rules = "data\nout\nlocal.yaml\nnode_modules\n/build\ndist/*\n*.log\npy\n"
    write(space.root, dict.fromkeys(kept + rebuilt + marked, "x"))
    snapshot = space.snapshot({".gitignore": rules, "uv/.gitignore": "*"})
    assert seen(space, snapshot) == (kept, {})
    assert space.store.paths(snapshot.tree) == [".gitignore"]
    assert all(map(read_meta(space.store, snapshot).is_rebuildable, rebuilt + marked))


@pytest.mark.parametrize("rule", ["{}/", "{}/*"])
def test_a_folder_with_a_tools_name_is_protected_if_it_holds_data(space, rule):
    kept = ["_build/mine.py", "build/notes.txt", "cache/a.db", "logs/run1/a.log"]
    kept += ["target/1.png", "target/all.CSV"]
    rebuilt = ["dist/README.md", "dist/lib/a.csv", "log/out.txt"]
    rules = "\n".join(rule.format(path.partition("/")[0]) for path in kept + rebuilt)
    write(space.root, dict.fromkeys(kept + rebuilt, "x"))
    assert seen(space, space.snapshot({".gitignore": rules})) == (kept, {})


@pytest.mark.parametrize("rule", ["{}/", "{}/*"])
def test_hand_made_files_are_picked_out_of_a_tools_output(space, rule):
    kept = ["build/deploy.sh", "build/docs/plans/q3.txt", "build/icons/logo.svg", "cache/a/b.csv"]
    kept += ["dist/config.json", "dist/index.html", "dist/js/logo.svg", "dist/make.js"]
    rebuilt = ["build/app", "build/CMakeCache.txt", "build/html/a.html", "build/lib/pkg/a.py"]
    rebuilt += ["build/src/a.o", "cache/a/9f.json", "dist/assets/logo-4f9a1c2e.svg", "dist/a.js"]
    rebuilt += ["dist/a.js.map", "dist/b.js", "dist/b.d.ts", "dist/c.min.css", "dist/large.js"]
    rebuilt += [f"dist/js/{n}.js" for n in range(101)]
    rebuilt += ["target/classes/a.xml", "vendor/x/a.py", *(f"dist/i/{n}.png" for n in range(101))]
    rules = "\n".join({rule.format(path.partition("/")[0]) for path in kept + rebuilt})
    write(space.root, dict.fromkeys(kept + rebuilt, "x"))
    snapshot = space.snapshot({".gitignore": rules, "dist/large.js": "x" * 257 * KIB})
    assert seen(space, snapshot) == (kept, {})
    assert all(map(read_meta(space.store, snapshot).is_rebuildable, rebuilt))


def test_a_generated_site_does_not_crowd_out_data(space):
    space.settings = SnapshotSettings(max_ignored_files=20)
    kept = ["build/make.js", *(f"data/{n}" for n in range(5))]
    write(space.root, dict.fromkeys([*kept, *(f"build/{n}/index.html" for n in range(30))], ""))
    private, _ = seen(space, space.snapshot({".gitignore": "build\ndata"}))
    assert set(kept) < set(private)
    assert len(private) == 20


def test_a_watcher_sees_a_hand_made_file_deep_in_a_tools_output(space, watcher):
    write(space.root, {".gitignore": "build", "build/a/b/c.o": "", "build/d/e.o": ""})
    watched = WatchedFolder(space.root, space.store, space.settings)
    assert read_meta(space.store, watched.snapshot()).ignored == {"build/"}
    shutil.rmtree(space.root / "build/a")
    write(space.root, {"build/a/b/c.o": ""})
    watched.snapshot()
    write(space.root, {"build/a/b/mine.yaml": "1"})
    assert seen(space, watched.snapshot()) == (["build/a/b/mine.yaml"], {})
    watched.close()


def test_a_deleted_folder_comes_back_whole_and_a_new_one_goes(space):
    (space.root / "data/empty").mkdir(parents=True)
    first = space.snapshot({".gitignore": "data\nmore", "data/a/b": "mine"})
    shutil.rmtree(space.root / "data")
    write(space.root, {"more/x/y": ""})
    space.restore(first)
    assert (space.root / "data/a/b").read_text() == "mine"
    assert (space.root / "data/empty").is_dir()
    assert not (space.root / "more").exists()


def test_another_repository_is_never_emptied(space):
    first = space.snapshot({".gitignore": "trees"})
    write(space.root, {"trees/x/.git": "gitdir: elsewhere", "trees/x/work.py": "1"})
    assert seen(space) == ([], {"trees/x/": "another git repository"})
    space.restore(first)
    assert sorted(os.listdir(space.root / "trees/x")) == [".git", "work.py"]


def test_a_snapshot_that_protected_no_ignored_files_deletes_none(space):
    space.settings = SnapshotSettings(max_ignored_mb=0)
    first = space.snapshot({".gitignore": "data\n*.csv", "data/old": "1"})
    space.settings = SnapshotSettings()
    write(space.root, {"data/new": "2", "new.csv": "3"})
    assert space.restore(first).kept == ["data/new", "data/old", "new.csv"]


def test_the_smallest_files_are_taken_and_included_ones_always(space):
    space.settings = SnapshotSettings((".env", "data/keep", "!data/no"), 2, max_ignored_mb=1)
    sizes = {".env": 900, "data/keep": 900, "data/a": 300, "b.db": 400, "data/c": 500, "data/no": 1}
    write(space.root, {path: bytes(size * KIB) for path, size in sizes.items()})
    write(space.root, {".gitignore": ".env\ndata\n*.db", "data/sparse": ""})
    os.truncate(space.root / "data/sparse", 20 << 30)
    assert seen(space) == (
        [".env", "b.db", "data/a", "data/keep"],
        {
            "data/c": "too much ignored data",
            "data/no": "excluded in your settings",
            "data/sparse": "too large",
        },
    )


def test_a_huge_folder_is_not_walked_and_crowds_nothing_out(space, monkeypatch):
    space.settings = SnapshotSettings(max_ignored_files=100)
    write(space.root, {f"data/images/{n}/{m}": "" for n in range(40) for m in range(20)})
    write(space.root, {f"data/flat/{n}": "" for n in range(150)})
    write(space.root, {".gitignore": "data\n*.db", "data/z/y/notes": "", "dev.db": "x" * KIB})
    listed, names = [], Scan._names
    monkeypatch.setattr(Scan, "_names", lambda s, v: listed.append(v.path) or names(s, v))
    private, skipped = seen(space)
    assert {"data/z/y/notes", "dev.db"} < set(private)
    assert len(private) <= 100
    assert skipped["data/flat/"] == skipped["data/images/9/"] == "too many ignored files"
    assert len(set(listed)) < 30


def test_a_watcher_chooses_as_a_full_scan_does(space, watcher):
    space.settings = SnapshotSettings(max_ignored_mb=1, max_ignored_files=14)
    write(space.root, {".gitignore": "d\ne/*\n*.db\nbuild\nlogs"})
    watched, dice = WatchedFolder(space.root, space.store, space.settings), random.Random(1)
    folders, reasons = ["", "d/", "d/a/", "d/a/b/", "d/c/", "e/", "e/a/"], set()
    full = Folder(space.root, space.store, space.settings)
    for each in (watched, full):
        each.keep_private(lambda: None)
    folders += ["build/", "build/a/", "build/a/b/", "logs/a/"]
    for _ in range(150):
        folder = dice.choice(folders)
        if folder and dice.random() < 0.12:
            shutil.rmtree(space.root / folder, ignore_errors=True)
        elif dice.random() < 0.03:
            write(space.root, {folder + dice.choice(["x/.git", "CACHEDIR.TAG"]): ""})
        elif dice.random() < 0.1:
            write(space.root, {f"{folder}.env": str(dice.random())})
        else:
            size = dice.choice([0, 1, 200, 300]) * KIB
            ending = dice.choice(["o", "js", "js.map", "txt"]) if "build" in folder else "db"
            write(space.root, {f"{folder}{dice.randrange(6)}.{ending}": bytes(size)})
        snapshot = watched.snapshot()
        assert snapshot == full.snapshot()
        reasons.update(seen(space, snapshot)[1].values())
    watched.close()
    assert reasons >= {"too much ignored data", "too many ignored files"}


def test_ignored_files_wait_for_time_or_room_and_never_stop_a_snapshot(space, monkeypatch):
    write(space.root, {".gitignore": "data\n.env", ".env": "", "data/a": "1"})
    write(space.root, {"data/big": os.urandom(200 * KIB)})
    folder = Folder(space.root, space.store, space.settings)
    monkeypatch.setattr(storing, "_SHARE_FOR_IGNORED", -1)
    late = dict.fromkeys(["data/a", "data/big"], "not stored yet")
    assert seen(space, first := folder.snapshot()) == ([".env"], late)
    monkeypatch.setattr(storing, "_SHARE_FOR_IGNORED", 1)
    tight = folder.snapshot(None, SnapshotBudget(room=2 << 20))
    assert seen(space, tight) == ([".env", "data/a"], {"data/big": "no room in the store"})
    assert seen(space, folder.snapshot()) == ([".env", "data/a", "data/big"], {})
    assert not space.restore(first).paths


@pytest.mark.parametrize("given", [[], ["*.key"]])
def test_include_adds_to_the_defaults(folder, home, given):
    write(home, {".config/korg/korg.toml": f"[snapshot]\ninclude = {given}\n"})
    assert load_settings(folder).snapshot.include == (".env", ".env.*", *given)
