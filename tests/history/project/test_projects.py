import json
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from korg.errors import KorgError
from korg.history.project import projects, stores
from korg.history.project.projects import find_project, project_root
from korg.history.project.stores import open_project
from tests.history.recordings import changed, rewind_to, session, step
from tests.support.folders import contents, git
from tests.support.systems import ODD_BYTE


def test_the_root_is_the_known_folder_else_gits_top_level_else_here(folder, monkeypatch):
    deep = folder / "vendor" / "lib" / "src"
    deep.mkdir(parents=True)
    monkeypatch.chdir(deep)
    assert project_root(None) == deep
    git(deep.parent, "init")
    assert project_root(None) == deep.parent
    open_project(folder)
    assert project_root(None) == folder
    assert project_root(Path("..")) == deep.parent


def test_a_home_folder_under_git_does_not_swallow_the_folders_in_it(home, monkeypatch):
    git(home, "init")
    (home / "notes").mkdir()
    monkeypatch.chdir(home / "notes")
    assert open_project(None).root == home / "notes"


def test_home_the_root_and_korgs_own_folder_are_refused(home, folder, tmp_path):
    (tmp_path / "link").symlink_to(home)
    store = open_project(folder).path
    for root in (home, tmp_path / "link", Path("/"), home / ".korg", store):
        with pytest.raises(KorgError, match="cannot be a project"):
            open_project(root)
    assert projects.store_paths() == [store]


def test_reading_creates_nothing(home, folder):
    with pytest.raises(KorgError, match="recorded nothing"):
        find_project(folder)
    assert contents(home) == contents(folder) == {}


def test_the_store_is_private_and_outside_the_folder(home, folder, recorder):
    step(recorder)
    assert contents(folder) == {}
    for path in (home / ".korg", recorder.project.path):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert stat.S_IMODE((home / ".korg" / "issuer.ed25519").stat().st_mode) == 0o600


def test_a_store_inside_the_folder_is_neither_recorded_nor_rewound(folder, monkeypatch):
    monkeypatch.setenv("KORG_HOME", str(folder / "store"))
    with session(folder) as recorder:
        call = step(recorder, {"a": "1"})
        assert changed(recorder, call) == {"a": "added"}
        assert changed(recorder, rewind_to(recorder, call.started)) == {"a": "deleted"}
        assert recorder.ledger.damage() is None


def test_first_uses_at_the_same_time_share_one_store(folder):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: open_project(folder).path, range(4)))
    assert list(paths) == projects.store_paths()


def test_a_moved_folder_keeps_its_history_once_attached(folder):
    with session(folder) as recorder:
        call = step(recorder, {"a": "1"})
    moved = folder.rename(folder.with_name(f"moved {ODD_BYTE}"))
    stores.attach_store(recorder.project.path, moved)
    with session(moved) as recorder:
        rewind_to(recorder, call.started)
    assert contents(moved) == {}


def test_a_detached_store_is_kept_and_its_folder_starts_afresh(folder):
    old = open_project(folder)
    stores.detach_store(old)
    new = open_project(folder)
    assert {old.path, new.path} == set(projects.store_paths())
    with pytest.raises(KorgError, match="already has the history"):
        stores.attach_store(old.path, folder)
    stores.remove_store(old.path)
    assert (projects.store_paths(), old.path.exists()) == ([new.path], False)


def test_a_store_from_a_newer_korg_is_refused(folder):
    record = open_project(folder).path / "project.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    with pytest.raises(KorgError, match="newer korg"):
        find_project(folder)


def test_an_empty_git_folder_further_up_is_not_the_project(folder, monkeypatch):
    (folder.parent / ".git").mkdir()
    monkeypatch.chdir(folder)
    assert project_root(None) == folder
