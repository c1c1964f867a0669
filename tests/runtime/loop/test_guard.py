import os

import pytest

from tests.support.folders import contents, write


def every_access(path):
    yield "read_file", {"path": path}
    yield "write_file", {"path": path, "content": "new"}
    yield "edit_file", {"path": path, "old": "secret", "new": "new"}
    yield "delete_file", {"path": path}
    yield "try_edit", {"path": path, "line": 1, "old": "secret", "new": "x", "timeout_seconds": 5}


@pytest.mark.parametrize(
    "path",
    [
        "../outside/a.txt",
        "{outside}/a.txt",
        "to_file",
        "to_folder/a.txt",
        "to_folder/new.txt",
        "dangling",
        "loop/../to_folder/new.txt",
        "to_env",
        ".git/config",
        "sub/.GIT/config",
        ".env",
        "sub/../.env.local",
    ],
)
def test_paths_out_of_bounds_are_refused(tools, folder, path):
    outside = folder.parent / "outside"
    write(outside, {"a.txt": "secret"})
    links = {"to_file": outside / "a.txt", "to_folder": outside, "dangling": outside / "no"}
    for name, target in (links | {"to_env": ".env"}).items():
        os.symlink(target, folder / name)
    use = tools(dict.fromkeys([".git/config", ".env", ".env.local"], "secret"), check="true")
    os.symlink("loop", folder / "loop")
    before = contents(folder.parent, skip=())
    for tool, args in every_access(path.format(outside=outside)):
        outcome = use(tool, **args)
        assert not outcome.success
        assert outcome.result["denied"] in outcome.result["output"]
    assert use("search", pattern="secret").result["output"] == "No line matches."
    assert contents(folder.parent, skip=()) == before


def test_settings_are_read_only(tools):
    use = tools({"korg.toml": "secret"})
    denied = ["denied" in use(tool, **args).result for tool, args in every_access("korg.toml")]
    assert denied == [False, True, True, True, True]


def test_a_file_that_no_snapshot_holds_is_left_alone(tools, folder):
    use = tools({"a.py": "", "data/keys.json": "secret"}, files=["a.py"])
    use("run", command="true")
    assert all("denied" in use(t, **args).result for t, args in every_access("data/keys.json"))
    assert (folder / "data/keys.json").read_text() == "secret"


def test_an_absolute_path_inside_the_project_works(tools, folder):
    assert tools({"a.py": "x\n"})("read_file", path=str(folder / "a.py")).result["output"] == "x\n"


def test_deleting_a_symlink_keeps_its_target(tools, folder):
    os.symlink("a.py", folder / "link")
    assert tools({"a.py": "x"})("delete_file", path="link").success
    assert list(contents(folder)) == ["a.py"]


def test_no_new_placeholder_is_written(tools, folder):
    use = tools({"a.py": "a = '[REDACTED:old]'\nb = 1\n"})
    assert "denied" in use("write_file", path="b.py", content="[REDACTED:key]").result
    assert "denied" in use("edit_file", path="a.py", old="1", new="'[REDACTED:old]'").result
    assert use("write_file", path="a.py", content="a = '[REDACTED:old]'\nb = 2\n").success
    assert not (folder / "b.py").exists()
