"""A history follows its folder when that is moved, and goes to no other folder."""

import json

import pytest

from korg.history.project import find_project, open_project, project_at, project_root
from korg.history.project.moves import Identity
from tests.history.restore.test_repositories import sh, step
from tests.support.hooking import Agent, story

GIT = "git init -q; git add -A; git commit -qm work"


def recorded(tmp_path, script):
    (root := tmp_path / "disk/app").mkdir(parents=True)
    sh(root, f"echo 'x = 1' > a.py; echo 'y = 2' > b.py; {script}")
    step(root, "echo 'z = 3' >> a.py")
    return project_at(root)


@pytest.mark.parametrize("kind", [GIT, "true"], ids=["git", "plain"])
@pytest.mark.parametrize(
    ("script", "follows"),
    [
        ("mv disk/app new", True),
        ("mv disk/app new; ln -s ../new disk/app", True),
        ("mv disk/app new; mkdir -p disk/app/.idea", True),
        ("cp -a disk/app new; rm -rf disk/app", True),
        ("cp -a disk/app new", False),
        ("cp -a disk/app new; mv disk/app disk/renamed", False),
        ("cp -a disk/app new; mv disk unplugged; mkdir disk", False),
        ("rm -rf disk/app; mkdir new; echo other | tee new/a.py > new/b.py", False),
    ],
)
def test_only_a_move_takes_the_history(tmp_path, kind, script, follows):
    old = recorded(tmp_path, kind)
    sh(tmp_path, script)
    assert (open_project(tmp_path / "new").path == old.path) == follows


def test_a_clone_is_not_a_move(tmp_path):
    recorded(tmp_path, GIT)
    sh(tmp_path, "git clone -q disk/app new; rm -rf disk/app")
    assert project_at(project_root(tmp_path / "new")) is None


def test_a_copy_of_a_folder_on_an_unplugged_disk_is_told_how_to_attach(korg, tmp_path):
    old = recorded(tmp_path, GIT)
    agent, note = Agent(old.root), old.path / "folder.json"
    was = Identity(*json.loads(note.read_text()))
    note.write_text(json.dumps(was._replace(device=was.device + 1)))
    sh(tmp_path, "cp -a disk/app new; rm -rf disk/app")
    agent.folder = tmp_path / "new"
    told = korg("hook", "claude", input=agent.payload("SessionStart").decode(), cwd=agent.folder)
    assert f"korg projects attach {old.name}" in told.stdout
    assert agent.send("UserPromptSubmit", prompt="Go.") is None


def test_a_session_and_a_fork_go_on_when_a_folder_above_is_renamed(korg, tmp_path):
    old = recorded(tmp_path, GIT)
    korg("fork", "../try", cwd=old.root)
    agent = Agent(old.root)
    agent.prompt()
    sh(tmp_path, "mv disk work")
    agent.folder = tmp_path / "work/app"
    use = agent.shell()
    assert f"moved from {old.root}" in agent.pre(use)["systemMessage"]
    agent.post(use)
    agent.step({"c.py": "1"})
    assert project_at(tmp_path / "work/try")
    assert find_project(agent.folder).path == old.path
    assert story(agent.folder)[-1] == "Bash c.py"


@pytest.mark.parametrize("place", ["app/.claude/worktrees/x", "side"])
def test_a_worktree_that_moved_with_its_repository_goes_on_recording(tmp_path, place):
    old = recorded(tmp_path, f"{GIT}; git worktree add -q -b topic ../{place}")
    agent = Agent(tmp_path / "disk" / place, session="s2")
    agent.prompt()
    sh(tmp_path, "mv disk work")
    agent.folder = tmp_path / "work" / place
    agent.prompt("Go on.")
    agent.step({"c.py": "1"})
    assert find_project(agent.folder).path == old.path
    assert story(agent.folder)[-1] == "Bash c.py"
    assert find_project(agent.folder).linked
