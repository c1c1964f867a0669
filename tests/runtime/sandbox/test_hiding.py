"""Each test also runs unconfined, to show that it is the sandbox that hides the made-up secret."""

import pytest

from korg.policy import Rules
from korg.runtime.commands.runner import Runner
from korg.runtime.loop.tools import Toolbox
from korg.settings import Policy
from tests.support.folders import commit, write

POLICY = Policy(deny_read=("*.pem",))


@pytest.mark.parametrize("command", ["cat a/b.pem", "cat link", "git log -p"])
@pytest.mark.parametrize("in_place", [True, False])
def test_an_unreadable_file_is_hidden_meanwhile(repo, worktree, sandbox, in_place, command):
    write(repo, {"a/b.pem": "vermilion"})
    (repo / "link").symlink_to("a/b.pem")
    commit(repo)
    with Runner(repo, repo if in_place else worktree(), sandbox=sandbox) as runner:
        with runner.hiding(Rules(POLICY)):
            assert ("vermilion" in runner.run(command, 30).output) == (not sandbox)
        assert "vermilion" in runner.run(command, 30).output


def test_git_stays_where_it_ignores_all_that_is_hidden(repo, sandbox):
    write(repo, {".gitignore": "*.pem\n", "b.pem": "vermilion"})
    commit(repo)
    with Runner(repo, repo, sandbox=sandbox) as runner, runner.hiding(Rules(POLICY)):
        output = runner.run("git log --format=%s; cat b.pem", 30).output
    assert output == "work\n" + "vermilion" * (not sandbox)


@pytest.mark.parametrize("foreign", [True, False])
def test_a_check_that_a_model_wrote_sees_no_more_than_its_commands(folder, sandbox, foreign):
    write(folder, {"b.pem": "vermilion"})
    with Runner(folder, folder, sandbox=sandbox) as runner:
        tools = Toolbox(folder, runner, [], "cat *", 30, Rules(POLICY), foreign_check=foreign)
        output = tools.run("check", {}, 30).result["output"]
    assert ("vermilion" in output) == (not (sandbox and foreign))


@pytest.mark.parametrize("in_place", [True, False])
def test_only_the_users_check_sees_ignored_data(repo, worktree, sandbox, in_place):
    write(repo, {".gitignore": "*.csv\n*.o\n", "data/keep": "", "show": "cat data/*.csv"})
    commit(repo)
    write(repo, {"data/customers.csv": "vermilion", "a.o": "built"})
    folder = repo if in_place else worktree()
    with Runner(repo, folder, sandbox=sandbox) as runner:
        tools = Toolbox(folder, runner, ["show", "data/keep"], "sh show", 30)

        def run(command):
            return tools.run("run", {"command": command}, 30).output

        assert "`check`" in run("cat data/customers.csv")
        assert "vermilion" not in run("cat data/customers.csv") + run("cat data/*")
        assert tools.run("read_file", {"path": "data/customers.csv"}, 30).denied
        if sandbox or not in_place:
            assert "`check`" in run("sh show | grep v")
        assert "built" in run("cat a.o")
        run("echo mine > data/own.csv")
        assert "mine" in run("cat data/own.csv")
        assert "vermilion" in tools.run("check", {}, 30).output


@pytest.mark.parametrize("files", [1, 250])
def test_an_ignored_folder_is_hidden_unless_a_tool_rebuilds_it(repo, sandbox, files):
    write(repo, {".gitignore": "data/\nbuild/\n", "build/app": "built"})
    write(repo, {f"data/{number}": "vermilion" for number in range(files)})
    with Runner(repo, repo, sandbox=sandbox) as runner:
        tools = Toolbox(repo, runner, [], None, 30)
        assert "vermilion" not in tools.run("run", {"command": "grep -r v data"}, 30).output
        assert "built" in tools.run("run", {"command": "cat build/app"}, 30).output
