"""Authorship through real git commands and formatters."""

import os
import random
import subprocess
from itertools import count

import pytest

from korg.history.authorship.blaming import blame, line_authors
from korg.history.read.arrivals import UserGit, own_version
from korg.history.read.states import changes_of
from korg.history.record.calls import Call
from tests.history.recordings import session
from tests.support.memory import peak_under
from tests.support.systems import needs_linux

pytestmark = needs_linux("GNU sed")

START = "".join(f"line{n} = {n}\n" for n in range(12))
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
IDENTITY = {
    f"GIT_{who}_{part}": "t" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}


class Repo:
    def __init__(self, recorder):
        self.recorder, self.root = recorder, recorder.project.root

    def sh(self, script):
        env = os.environ | IDENTITY | {"GIT_EDITOR": "true"}
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=env, capture_output=True)
        assert done.returncode == 0, (script, done.stdout, done.stderr)
        return done.stdout.decode()

    def run(self, who, script):
        """The user works between steps, and anybody else in one."""
        if who == "user":
            self.sh(script)
            with self.recorder.project.lock.held():
                return self.recorder.observe()
        begun = self.recorder.start(Call(who, "Bash", {"command": "work"}))
        self.sh(script)
        return self.recorder.finish(begun, {}, True, 0)

    def writers(self, path="a"):
        lines = blame(self.recorder.project, path)
        return [(x.text, x.agent or {"outside": "user"}.get(x.origin, x.origin)) for x in lines]

    def new(self, path="a"):
        return {text: who for text, who in self.writers(path) if not text.startswith("line")}


@pytest.fixture
def repo(recorder, folder):
    repo = Repo(recorder)
    (folder / "a").write_text(START)
    repo.sh("git init -qb main; git config gc.auto 0; git add a; git commit -qm start")
    return repo


TOP = "sed -i '1i typed = 1' a"
MATE = "git clone -qb main . ../mate; (cd ../mate; echo 'mate = 1' >> a; git commit -qam theirs)"


def without_typing(project, step):
    (change,) = changes_of(project.ledger, step)
    return own_version(UserGit(project).during(step), change).decode()


@pytest.mark.parametrize(
    "bring",
    [
        "git switch -q topic",
        "git merge -q --no-ff topic",
        "git merge -q --squash topic",
        "git merge -q --squash topic; git commit -qm squashed",
        "git cherry-pick topic",
        "git cherry-pick -n topic",
        "git rebase -q main topic",
        "git reset -q --hard topic",
        "git checkout -q topic -- a",
    ],
)
def test_a_branch_keeps_its_writer_when_the_same_command_types_too(repo, bring):
    repo.run("ann", "git switch -qc topic; echo 'ann = 1' >> a; git commit -qam ann")
    repo.run("user", "git switch -q main; sed -i 's/= 5/= 55/' a; git commit -qam base")
    repo.run("bob", f"{bring}; {TOP}")
    assert repo.new() == {"ann = 1": "ann", "typed = 1": "bob"}
    repo.run("user", "git commit -qam all; git switch -q --detach; git branch -D topic main")
    repo.sh(PRUNE)
    assert repo.new()["ann = 1"] in ("ann", "unsure")


@pytest.mark.parametrize("back", ["pop", "apply"])
def test_a_stash_keeps_its_writers_after_git_has_deleted_it(repo, back):
    repo.run("user", "true")
    repo.run("user", "echo 'mine = 1' >> a; echo 'new = 1' > b")
    repo.run("ann", "git stash -qu")
    repo.run("bob", f"git stash {back} -q")
    for _ in range(2):
        assert repo.new() | repo.new("b") == {"mine = 1": "user", "new = 1": "user"}
        repo.sh(f"git stash clear; {PRUNE}")


@pytest.mark.parametrize("reflog", ["true", "false"])
def test_a_pulled_line_shows_its_commit_beside_what_the_step_committed(repo, reflog):
    repo.sh(f"git config core.logAllRefUpdates {reflog}; rm -r .git/logs; {MATE}")
    step = repo.run("ann", f"git pull -q ../mate main; {TOP}; git commit -qam own")
    repo.sh(PRUNE)
    assert repo.new() == {"mate = 1": "commit", "typed = 1": "ann"}
    project = repo.recorder.project
    assert blame(project, "a")[-1].commit == repo.sh("git rev-parse HEAD~").strip()
    assert without_typing(project, step) == START + "mate = 1\n"


def test_a_step_that_commits_and_then_rebases_keeps_only_its_own(repo):
    repo.sh(MATE)
    step = repo.run("ann", f"{TOP}; git commit -qam own; git pull -q --rebase ../mate main")
    assert repo.new() == {"mate = 1": "commit", "typed = 1": "ann"}
    assert without_typing(repo.recorder.project, step) == START + "mate = 1\n"


def test_a_branch_and_a_stash_from_before_korg_are_no_agents(repo):
    repo.sh("git switch -qc old; echo 'old = 1' >> a; git commit -qam old; git switch -q main")
    repo.sh(f"{TOP}; git stash -q")
    repo.run("ann", "git merge -q old; git stash pop -q")
    assert repo.new() == {"old = 1": "commit", "typed = 1": "commit"}


@pytest.mark.parametrize("back", ["git restore a", "git reset -q --hard"])
def test_lines_that_git_restores_are_not_the_steps_which_then_types(repo, back):
    repo.run("ann", "sed -i 1,6d a; git commit -qam shorter")
    repo.run("user", "sed -i 3d a")
    repo.run("bob", f"{back}; {TOP}")
    assert [text for text, who in repo.writers() if who == "bob"] == ["typed = 1"]


def test_a_squash_on_the_server_keeps_the_writers_of_the_branch(repo):
    repo.sh(MATE)
    repo.run("ann", f"git switch -qc topic; {TOP}; git commit -qam 1")
    repo.run("bob", "sed -i '1a bob = 1' a; git commit -qam 2")
    repo.sh(f"cd ../mate; git pull -q --squash --no-rebase {repo.root} topic; git commit -qm both")
    repo.run("user", "git switch -q main")
    repo.run("cat", "git pull -q ../mate main; git branch -D topic")
    for _ in range(2):
        assert repo.new() == {"typed = 1": "ann", "bob = 1": "bob", "mate = 1": "commit"}
        repo.sh(PRUNE)


@pytest.mark.parametrize("join", ["merge", "rebase", "cherry-pick"])
def test_who_resolves_a_conflict_wrote_only_what_is_new(repo, join):
    repo.run("ann", "git switch -qc topic; echo 'ann = 1' >> a; git commit -qam ann")
    repo.run("user", "git switch -q main; echo 'mine = 1' >> a; git commit -qam mine")
    resolve = f"sed -i '/^[<=>]/d' a; {TOP}; git add a"
    repo.run("bob", f"git {join} topic || {resolve}; git {join} --continue")
    assert repo.new() == {"ann = 1": "ann", "mine = 1": "user", "typed = 1": "bob"}


def test_a_commit_that_no_snapshot_saw_is_its_steps(repo):
    repo.run("ann", "git switch -qc topic; echo 'ann = 1' >> a; git commit -qam x; git switch main")
    content = repo.sh("git show topic:a").encode()
    assert line_authors(repo.recorder.project, "a", content)[-1].agent == "ann"
    repo.sh("git merge -q topic")
    assert repo.new() == {"ann = 1": "ann"}


def test_a_line_keeps_its_writer_across_worktrees(repo, tmp_path):
    repo.run("ann", f"{TOP}; git commit -qam ann; git worktree add -qb topic {tmp_path}/topic")
    with session(tmp_path / "topic") as recorder:
        there = Repo(recorder)
        there.run("bob", "echo 'bob = 1' >> a; git commit -qam bob")
        assert there.new() == {"typed = 1": "ann", "bob = 1": "bob"}
    repo.run("user", f"git merge -q --squash topic; git worktree remove {tmp_path}/topic")
    assert repo.new() == {"typed = 1": "ann", "bob = 1": "bob"}


@pytest.mark.parametrize("then", ["true", "git commit -qam again"])
def test_a_line_that_is_typed_again_is_not_its_earlier_writers(repo, then):
    lines = "printf 'limit = 1\\n\\n}\\nreturn None\\n' >> a"
    repo.run("ann", f"{lines}; git commit -qam ann")
    repo.run("ann", "git revert --no-edit HEAD")
    repo.run("user", f"{lines}; {then}")
    assert set(repo.new().values()) <= {"user", "unsure"}
    repo.run("bob", "sed -i '3a }' a; git commit -qam bob")
    assert repo.writers()[3] == ("}", "bob")


@pytest.mark.parametrize(("writer", "formatter"), [("ann", "user"), ("user", "ann")])
def test_a_formatter_changes_no_writer(repo, tmp_path, writer, formatter):
    tight = "def f(a,b):\n  return {'k':[a,b]}\nfrom x import y,z\ng(a,\n  b)\n"
    loose = (
        'def f(\n    a,\n    b,\n):\n    return {"k": [a, b]}\n\n\n'
        "from x import (\n    y,\n    z,\n)\ng(a, b)\n"
    )
    repo.run("user", "true")
    edited = tight.replace("'k'", "'k k'")
    for who, text in (writer, tight), (formatter, loose), (formatter, tight), ("bob", edited):
        (tmp_path / "text").write_text(text)
        repo.run(who, f"cp {tmp_path}/text b")
        assert all(by == ("bob" if "k k" in line else writer) for line, by in repo.writers("b"))


def test_a_line_joined_from_two_writers_is_nobodys(repo):
    repo.run("ann", "printf 'f(\\n  one,\\n)\\n' > b")
    repo.run("user", "sed -i '2a two,' b")
    repo.run("bob", "echo 'f(one, two)' > b")
    assert repo.new("b") == {"f(one, two)": "unsure"}


class Week:
    """Random work in a repository, with an oracle of who typed each line.

    Most lines are unique. A common line is typed and removed along with the unique one above it,
    so that one tells its writer. Each edit has a section of its own, so that no merge conflicts.
    """

    def __init__(self, repo, seed):
        self.repo, self.chance, self.numbers = repo, random.Random(seed), count()
        self.typist, self.free = {}, list(range(150))
        self.chance.shuffle(self.free)
        (repo.root / "a").write_text("".join(f"line{n} = 0\nline{n} = 1\n" for n in range(150)))
        repo.sh("git commit -qam sections; git branch one; git branch two; git clone -q . ../mate")

    def typing(self, who):
        name = f"v{next(self.numbers)}"
        self.typist[name] = who
        common = self.chance.choice(["", "", "\\n}", "\\nreturn None", "\\n"])
        return f"sed -i \"s/^line{self.free.pop()} = 0$/&\\n{name}=['x',1]{common}/\" a"

    def command(self):
        pick = self.chance.choice
        other = pick(["main", "one", "two"])
        save = f"git commit -qam c{next(self.numbers)} || true"
        clean = f"{save}; git switch -q"
        mate = f"(cd ../mate; {self.typing('commit')}; git commit -qam m{next(self.numbers)})"
        # Formatting a line on two branches can conflict, and git then gives up.
        give_up = "|| { git rebase --abort || git reset -q --hard; }"
        return pick(
            [
                *["true"] * 4,
                save,
                f"{clean} {other}",
                f"{clean} {other}",
                "git stash -q",
                f"{save}; git stash pop -q {give_up}",
                f"{save}; git stash apply -q {give_up}",
                f"{save}; git merge -q {other} {give_up}",
                f"{save}; git merge -q --squash {other} {give_up}",
                f"{save}; git rebase -q {other} {give_up}",
                f"{save}; git cherry-pick {other} {give_up}",
                f"{save}; git log -1 --format=%s | grep -q sections || git revert HEAD {give_up}",
                f"git checkout -q {other} -- a",
                f"git reset -q --hard {other}",
                f"{save}; {mate}; git pull -q {pick(['--rebase', '--no-rebase'])} ../mate main"
                f" {give_up}",
                'sed -i "s/=\\[\'x\',1\\]/ = [\\"x\\", 1]/" a',
            ]
        )

    def turn(self):
        who = self.chance.choice(["ann", "bob", "user"])
        parts = [self.command()]
        if parts == ["true"] or self.chance.random() < 0.3:
            parts.insert(self.chance.choice([0, 1, 1]), self.typing(who))
        if self.chance.random() < 0.25:
            parts.append(f"git commit -qam d{next(self.numbers)} || true")
        self.repo.run(who, script := "; ".join(parts))
        return who, script

    def judged(self):
        """For each line typed since the start, its writer and whom blame names."""
        truth = None
        for text, named in self.repo.writers():
            if text.startswith("v"):
                truth = self.typist[text.partition("=")[0].strip()]
            elif text.startswith("line"):
                assert named in ("before", "commit"), text
                continue
            yield text, truth, named


def test_in_any_week_with_git_no_line_has_the_wrong_writer(tmp_path):
    """`KORG_TEST_SEEDS=100` runs more weeks, and `pytest -s` prints the share."""
    lines = nobodys = 0
    for seed in range(int(os.environ.get("KORG_TEST_SEEDS", "6"))):
        (root := tmp_path / str(seed) / "work").mkdir(parents=True)
        with session(root) as recorder:
            (repo := Repo(recorder)).sh("git init -qb main; touch a; git add a")
            week, log = Week(repo, seed), []
            repo.run("user", "true")
            for turn in range(1, 41):
                log.append(week.turn())
                for text, truth, named in week.judged() if turn % 4 == 0 else ():
                    # What the user typed and committed between two snapshots shows its commit.
                    right = named == truth or (truth, named) == ("user", "commit")
                    story = "\n".join(map(str, log))
                    assert right or named in ("unsure", "commit"), f"{seed} {text!r}\n{story}"
                    lines, nobodys = lines + 1, nobodys + (not right)
    print(f"{nobodys} of {lines} lines are credited to nobody")
    assert lines > 100
    assert nobodys < lines * 0.02


@pytest.mark.timeout(60)
def test_a_step_that_writes_a_branch_and_leaves_its_merge_open_keeps_its_lines(repo):
    branch = f"git switch -qc topic; {TOP}; git commit -qam 1; git commit -q --allow-empty -m 2"
    repo.run("ann", f"{branch}; git switch -q main; git merge --no-ff --no-commit topic")
    assert repo.new() == {"typed = 1": "ann"}


@pytest.mark.parametrize(
    "squash",
    [
        "git reset -q --soft main; EDIT; git commit -qam all",
        "git reset -q --soft main; git commit -qm all; EDIT; git commit -qa --amend -m all",
        "git reset -q --soft main; git commit -qm all; EDIT; git commit -qam more",
        "git switch -q main; git merge -q --squash topic; EDIT; git commit -qam all",
    ],
)
def test_a_rebase_a_squash_and_an_edit_by_hand_keep_the_writers(repo, squash):
    repo.run("ann", "git switch -qc topic; echo 'ann = 1' >> a; git commit -qam ann")
    base = "git switch -q main; sed -i 's/= 5/= 55/' a; git commit -qam base"
    repo.sh(f"{base}; git rebase -q main topic; {squash.replace('EDIT', TOP)}")
    assert repo.new()["ann = 1"] == "ann"
    repo.run("user", "true")
    assert repo.new() == {"ann = 1": "ann", "typed = 1": "user"}


def test_spacing_and_quotes_with_a_meaning_are_their_writers(repo):
    edits = [
        ("a.py", 'x = "a b"', 'x = "ab"', "user"),
        ("b.py", 'x = """a, b"""', 'x = """a,b"""', "user"),
        ("c.js", "x = `a, b`", "x = `a,b`", "user"),
        ("d.c", 'x = L"a, b";', 'x = L"a,b";', "user"),
        ("e.sh", "rm -rf /tmp/x", "rm -rf / tmp/x", "user"),
        ("f.sh", "echo '$x'", 'echo "$x"', "user"),
        ("g.sh", "x=1", "x = 1", "user"),
        ("Makefile", "\trm -rf /tmp/x", "\trm -rf / tmp/x", "user"),
        ("h.yml", "- run: echo '$x'", '- run: echo "$x"', "user"),
        ("i.py", "x=[1,2]", "x = [1, 2]", "ann"),
        ("j.py", "x=f'$a'+b/c", 'x = f"$a" + b / c', "ann"),
        ("k.js", "f('it\\'s')", 'f("it\'s");', "ann"),
        ("l.sh", "ls  'a'|wc > n", '  ls "a" | wc >n', "ann"),
        ("m.py", '""" Doc. """', '"""Doc."""', "ann"),
        ("n.yml", "a: ['${{ b }}',1]", 'a: ["${{ b }}", 1]', "ann"),
    ]
    repo.run("user", "true")
    begun = repo.recorder.start(Call("ann", "Bash", {"command": "work"}))
    for path, old, _, _ in edits:
        (repo.root / path).write_text(f"{old}\n")
    repo.recorder.finish(begun, {}, True, 0)
    for path, _, new, _ in edits:
        (repo.root / path).write_text(f"{new}\n")
    repo.run("user", "true")
    assert [repo.writers(path) for path, *_ in edits] == [[(new, who)] for *_, new, who in edits]


LARGE = 17 << 20
# Appends that many bytes to `a`.
GROW = f"yes {'filler' * 170} | head -n {LARGE // 1000} >> a"


def test_a_file_that_has_shrunk_keeps_its_writers_and_is_not_held_whole(repo):
    repo.run("ann", f"echo 'ann = 1' >> a; {GROW}; echo \"late = 'x'\" >> a")
    repo.run("bob", "echo 'bob = 1' >> a")
    repo.run("cy", "sed -i -e /filler/d -e \"s/ = 'x'/=\\\"x\\\"/\" a; echo 'cy = 1' >> a")
    with peak_under(LARGE):
        found = repo.new()
    assert found == {"ann = 1": "ann", 'late="x"': "ann", "bob = 1": "bob", "cy = 1": "cy"}


def test_a_line_that_a_large_version_repeats_throughout_gets_no_writer(repo):
    repo.run("ann", GROW)
    repo.run("bob", "sed -i 14,\\$d a")
    with peak_under(LARGE):
        assert repo.new() == {"filler" * 170: "unknown"}


def test_nor_is_a_large_version_that_git_has(repo):
    repo.sh(
        f"git clone -q . ../mate; cd ../mate; echo 'mate = 1' >> a; {GROW}; git commit -qam big"
    )
    repo.sh("cd ../mate; sed -i /filler/d a; git commit -qam small; git gc -q")
    big = repo.sh("git -C ../mate rev-parse HEAD~").strip()
    repo.run("bob", f"git pull -q ../mate main; {TOP}")
    with peak_under(LARGE):
        lines = blame(repo.recorder.project, "a")
    assert (lines[0].agent, lines[-1].text, lines[-1].commit) == ("bob", "mate = 1", big)
