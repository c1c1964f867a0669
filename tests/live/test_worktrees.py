"""A day of the real Claude Code in two worktrees, from its first edit to a certificate."""

import json

import pytest

from tests.support.folders import commit, contents, git, write
from tests.support.model_server import say

pytestmark = pytest.mark.live

LINES = "".join(f"line{n} = {n}\n" for n in range(30))
COMMIT = "git -c user.name=Test -c user.email=test@example.com commit -qam work"


def ask(client, *args, **options):
    return json.loads(client.korg(*args, "--json", **options).stdout)


def run_session(client, prompt, answers):
    """The name of a new session in the client's folder."""
    known = {each["session"] for each in ask(client, "sessions")}
    client.server.scripts[prompt] = [*answers, say("Done.")]
    client.run(prompt)
    assert not any(client.server.scripts.values())
    (name,) = {each["session"] for each in ask(client, "sessions")} - known
    return name


@pytest.mark.parametrize("client", ["claude"], indirect=True)
def test_one_session_is_undone_and_the_other_is_rebased_squashed_and_certified(client, repo):
    write(repo, {"app.py": LINES, ".gitignore": ".claude/\n"})
    commit(repo)
    client.korg("setup", "claude", "--yes")
    nested, beside = repo / ".claude/worktrees/tidy", repo.parent / "feature"
    for folder in (nested, beside):
        git(repo, "worktree", "add", "-b", folder.name, folder)
    write(repo, {"mate.py": "mate = 1\n", "app.py": LINES.replace("line0 = 0", "line0 = -1")})
    commit(repo, "A teammate's work")

    client.folder = nested
    write(nested, {"draft.txt": "git has never seen this\n"})
    wanted = contents(repo, (".git", ".claude")) | {"draft.txt": contents(nested)["draft.txt"]}
    tidying = [
        client.shell("git merge -q main && rm draft.txt"),
        *client.edit("app.py", "line5 = 5", "tidied = 5"),
    ]
    tidy = run_session(client, "Tidy up my secret plan", tidying)
    assert not (nested / "draft.txt").exists()

    client.folder = beside
    building = [
        *client.edit("app.py", "line20 = 20", "edited = 20"),
        client.shell(COMMIT),
        client.shell(f"echo 'appended = 30' >> app.py && {COMMIT}"),
    ]
    feature = run_session(client, "Add the feature", building)

    client.folder, others = nested, [contents(f, (".git", ".claude")) for f in (repo, beside)]
    assert ask(client, "undo", "--session", tidy, "--yes")["from_git"] == ["app.py", "mate.py"]
    assert contents(nested) == wanted
    assert [contents(f, (".git", ".claude")) for f in (repo, beside)] == others

    git(beside, "rebase", "main")
    git(repo, "merge", "--squash", "feature")
    commit(repo, "Add the feature")
    for client.folder in (beside, repo):
        rows = [row for row in ask(client, "blame", "app.py") if row["origin"] == "step"]
        credited = {row["text"].strip(): row["session"] for row in rows}
        assert credited == {"edited = 20": feature, "appended = 30": feature}

    certificate, against = repo.parent / "certificate.json", ("--against", "main~..main")
    client.korg("seal", "mint", *against, "-o", certificate)
    text = certificate.read_text()
    files = json.loads(text)["change"]["files"]
    assert [(file["path"], file["by"]) for file in files] == [("app.py", "agent")]
    assert "Add the feature" in text
    assert "secret plan" not in text

    client.env["KORG_HOME"] = str(repo.parent / "reviewer")
    client.korg("verify", certificate, *against)
    write(repo, {"app.py": (repo / "app.py").read_text() + "slipped_in = 1\n"})
    git(repo, "commit", "-a", "--amend", "--no-edit")
    client.korg("verify", certificate, *against, code=1)
