"""An unrelated repository in a known folder starts a new history, and nothing else does."""

import json

import pytest

import korg as api
from korg.history.project import enrol, find_project, project_at
from tests.history.restore.test_repositories import sh, step
from tests.support.folders import contents, write

COMMIT = "git add -A; git commit -qm work"
CLONE = "cd ..; rm -rf project; git clone -q {} project"


@pytest.fixture
def old(repo):
    write(repo, {"app.py": "x = 1\n", "LICENSE": "MIT\n"})
    write(repo.parent, {"other/app.py": "other = 2\n", "other/LICENSE": "MIT\n"})
    sh(repo, f"{COMMIT}; git clone -q . ../origin; cd ../other; git init -q; {COMMIT}")
    step(repo, f"echo 'y = 2' >> app.py; {COMMIT}")
    step(repo, "true")
    return project_at(repo).name


def test_a_rewind_leaves_it_alone_and_says_where_the_old_history_is(korg, repo, old):
    sh(repo, "mv ../project ../away; cd ..; git clone -q other project")
    files = contents(repo)
    assert old in korg("rewind", "--seq", 2, "--yes", code=2).stderr
    assert contents(repo) == files
    step(repo, "true")
    sh(repo, "cd ..; rm -rf project; mv away project")
    assert find_project(repo).name == old


def test_hooks_go_on_in_the_new_history(korg, repo, old):
    def prompt(text):
        payload = {"session_id": "s", "cwd": str(repo), "hook_event_name": "UserPromptSubmit"}
        return korg("hook", "claude", input=json.dumps(payload | {"prompt": text})).stdout

    enrol(project_at(repo), "claude")
    prompt("earlier")
    sh(repo, CLONE.format("other"))
    assert old in json.loads(prompt("later"))["systemMessage"]
    assert prompt("again") == ""
    log = korg("log")
    assert "later" in log.stdout
    assert "earlier" not in log.stdout
    assert old in korg("status").stderr


def test_a_program_that_held_the_project_open_cannot_rewind_it(repo, old):
    with api.open_project(repo) as project:
        sh(repo, CLONE.format("other"))
        with pytest.raises(api.KorgError, match="another history"):
            project.rewind(2)


@pytest.mark.parametrize(
    "script",
    [
        f"cd ../origin; git rm app.py; echo new > new.py; {COMMIT}; {CLONE.format('origin')}",
        f"rm -rf .git; git init -q; {COMMIT}",
        f"git switch -q --orphan x; echo z > z; {COMMIT}; git branch -qD main; git config a.b c",
        "rm -rf .git app.py; git init -q",
    ],
)
def test_the_same_project_keeps_its_history(repo, old, script):
    sh(repo, script)
    assert find_project(repo).name == old


def test_what_a_step_did_keeps_the_history(korg, repo, old):
    seq = step(repo, CLONE.format("other"))
    assert find_project(repo).name == old
    korg("undo", seq, "--yes")
    assert (repo / "app.py").read_text() == "x = 1\ny = 2\n"
