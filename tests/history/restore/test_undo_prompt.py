"""A prompt is listed and undone as a whole, among other people's work."""

import random

import pytest

import korg as api
from korg.board.source import Source
from korg.errors import Refusal
from korg.history.events import Actor
from korg.history.project.stores import open_project
from korg.history.restore import Landing, apply, candidate_at, session_of
from korg.history.sessions import list_prompts, patch_of
from korg.serve.mcp.tools import PromptsArguments, Tools, UndoArguments
from tests.history.restore.test_repositories import sh
from tests.support.boards import recorded_campaign
from tests.support.folders import commit, git, write
from tests.support.histories import json_of, shell
from tests.support.hooking import Agent
from tests.support.memory import peak_under


@pytest.fixture
def project(folder):
    with api.open_project(folder) as project:
        yield project


def names(folder):
    return {path.name for path in folder.iterdir() if path.is_file()}


def undone(project):
    return [prompt.undone for prompt in project.prompts()]


def test_bare_undos_go_back_prompt_by_prompt_and_redo_returns(folder, korg, project):
    agent, other = Agent(folder), Agent(folder, session="s2")
    other.prompt("Elsewhere")
    agent.prompt("First")
    agent.step({"one": "1"}, agent_id="helper")
    agent.prompt("Second")
    agent.step({"two": "2"})
    other.step({"theirs": "x"})
    write(folder, {"mine": "x"})
    agent.step({"late": "1"}, agent_id="helper")
    agent.prompt("Thanks")
    agent.step({})
    assert "Undo prompt" in korg("undo").stdout
    assert names(folder) == {"one", "late", "theirs", "mine"}
    second_undo = json_of(korg, "undo")["seq"]
    assert names(folder) == {"theirs", "mine"}
    assert [row["undone"] for row in json_of(korg, "prompts")] == [False, True, True, False]
    with pytest.raises(Refusal, match=f"already undone by event {second_undo}"):
        project.undo(project.prompts()[1].seq)
    redo = project.redo()
    assert undone(project) == [False, False, True, False]
    project.undo(redo.seq)
    assert (undone(project), names(folder)) == ([False, True, True, False], {"theirs", "mine"})
    project.undo()
    with pytest.raises(Refusal, match="No prompt has changes left"):
        project.undo()
    assert names(folder) == {"mine"}


def test_what_is_left_of_a_prompt_is_undone_after_an_undo_or_rewind_of_a_part(folder, project):
    agent = Agent(folder)
    agent.prompt()
    for name in "abc":
        agent.step({name: "1"})
    a, _, c = (event.seq for event in project.events() if event.tool == "Bash")
    project.rewind(c, before=True)
    project.undo(a)
    [prompt] = project.prompts()
    assert (prompt.undone, prompt.partly_undone, prompt.paths) == (False, True, ("a", "b"))
    assert project.undo().paths == ("b",)
    assert undone(project) == [True]


def test_a_rewound_prompt_is_undone_until_its_files_come_back(folder, project):
    agent = Agent(folder)
    agent.prompt()
    agent.step({"a": "1"})
    [prompt] = project.prompts()
    project.rewind(prompt.seq, before=True)
    assert (undone(project), project.prompts()[0].paths) == ([True], ("a",))
    project.redo()
    assert undone(project) == [False]
    project.undo(project.rewind(prompt.seq, before=True).seq)
    assert (undone(project), names(folder)) == ([False], {"a"})
    project.undo()
    assert (undone(project), names(folder)) == ([True], set())


def test_a_prompt_whose_changes_are_gone_is_passed_over_but_a_conflict_stops(folder, korg, project):
    agent = Agent(folder)
    for name in "abc":
        agent.prompt(name)
        agent.step({name: "1\n"})
    (folder / "c").unlink()
    write(folder, {"b": "mine\n"})
    assert "conflicts" in korg("undo", code=1).stderr
    assert names(folder) == {"a", "b"}
    write(folder, {"b": "1\n"})
    done = project.undo()
    assert done.paths == ("b",)
    assert f"prompt {project.prompts()[2].seq}" in done.notes[0]


def test_an_empty_name_or_none_is_not_a_bare_undo(folder, korg, project):
    shell(korg, "touch a")
    korg("undo", "", code=2)
    with pytest.raises(api.KorgError):
        project.undo(None)
    assert project.undo().paths == ("a",)


def test_work_that_another_session_did_meanwhile_needs_a_yes(folder, korg, project):
    agent, other = Agent(folder), Agent(folder, session="s2")
    other.prompt()
    agent.prompt()
    waiting = agent.begin({"a": "1"})
    other.step({"theirs": "1"})
    agent.post(waiting)
    with pytest.raises(Refusal, match="at the same time"):
        project.undo()
    korg("undo", code=1)
    assert names(folder) == {"a", "theirs"}


def test_private_and_outside_files_are_named_without_contents_and_come_back(folder, korg, project):
    outside = folder.parent / "outside.txt"
    outside.write_text("old")
    write(folder, {".gitignore": ".env\n", ".env": "KEY=old\n"})
    agent = Agent(folder)
    agent.prompt()
    agent.step({".env": "KEY=new\n"})
    use = agent.use("Write", {"file_path": str(outside), "content": "new"})
    agent.pre(use)
    outside.write_text("new")
    agent.post(use)
    [row] = json_of(korg, "prompts")
    assert row["paths"] == [".env", str(outside)]
    assert [(file["private"], file["changes"]) for file in row["files"]] == [(True, [])] * 2
    assert not project.undo().unrestored
    assert (outside.read_text(), (folder / ".env").read_text()) == ("old", "KEY=old\n")


def test_a_run_is_undone_by_its_landing(folder, project):
    run = recorded_campaign(folder)
    [prompt] = project.prompts()
    done = project.undo()
    assert (done.target, done.paths, undone(project)) == (run.prompt, prompt.paths, [True])
    assert prompt.paths


def test_a_call_that_never_ended_stops_an_undo_only_if_it_changed_files(folder, project):
    agent = Agent(folder)
    agent.prompt()
    agent.step({"a": "1"})
    agent.prompt()
    agent.begin({"b": "1"})
    with pytest.raises(Refusal, match="still running"):
        project.undo()
    (folder / "b").unlink()
    assert project.undo().paths == ("a",)
    agent.send("Stop")
    assert [(each.undone, each.paths) for each in project.prompts()] == [
        (True, ("a",)),
        (False, ()),
    ]


def test_what_a_prompt_pulled_stays_and_the_prompt_counts_as_undone(repo):
    write(repo, {"app.py": "one\n"})
    commit(repo)
    git(repo, "switch", "-qc", "theirs")
    write(repo, {"pulled": "x"})
    commit(repo)
    git(repo, "switch", "-q", "-")
    agent = Agent(repo)
    agent.prompt()
    pull = agent.begin(command="git merge theirs")
    git(repo, "merge", "theirs")
    agent.post(pull)
    agent.step({"own": "1"})
    with api.open_project(repo) as project:
        assert (project.undo().paths, undone(project)) == (("own",), [True])
        project.redo()
        assert (undone(project), names(repo)) == ([False], {"app.py", "pulled", "own"})


@pytest.mark.parametrize(
    ("script", "stays"),
    [
        ("git merge -q theirs; echo own >> large", True),
        ("git merge -q --no-ff --no-commit theirs; echo own >> large", True),
        ("git checkout -q theirs; echo own >> large; git commit -qam own", True),
        ("git merge -q theirs; rm large", True),
        ("git reset -q --soft theirs; echo own >> large", False),
        ("echo own >> large; git commit -qam own; git merge -q --no-edit theirs", False),
    ],
)
def test_a_large_file_that_git_and_the_step_both_changed_is_not_held_whole(repo, script, stays):
    size = 17 << 20
    text = ("x" * 1023 + "\n") * (size >> 10)
    write(repo, {"large": text})
    commit(repo)
    git(repo, "switch", "-qc", "theirs")
    write(repo, {"large": "theirs\n" + text})
    commit(repo)
    git(repo, "switch", "-q", "-")
    agent = Agent(repo)
    agent.prompt()
    call = agent.begin(command=script)
    sh(repo, script)
    agent.post(call)
    with api.open_project(repo) as project, peak_under(size):
        project.undo()
    assert (repo / "large").read_bytes() == ("theirs\n" * stays + text).encode()


def test_a_prompt_of_another_checkout_is_undone_there_and_only_by_name(repo, korg):
    write(repo, {"app.py": "one\n"})
    commit(repo)
    main = Agent(repo)
    main.prompt()
    main.step({"here": "1"})
    git(repo, "worktree", "add", "--detach", "../topic")
    other = Agent(repo.parent / "topic", session="s2")
    other.prompt()
    other.step({"there": "1"})
    korg("undo")
    korg("undo", code=1)
    assert ((repo / "here").exists(), (other.folder / "there").exists()) == (False, True)
    assert "In the worktree" in korg("undo", json_of(korg, "prompts")[1]["seq"]).stdout
    assert not (other.folder / "there").exists()


def test_a_landing_by_apply_belongs_to_its_run(folder, korg, project):
    run = recorded_campaign(folder)
    paths = project.undo().paths
    with open_project(folder) as stored, session_of(stored, "apply") as recorder:
        apply(recorder, Landing(candidate_at(stored.ledger, run.candidate)), Actor.APPLY)
    [prompt] = project.prompts()
    assert (prompt.undone, prompt.partly_undone, prompt.paths) == (False, False, paths)
    assert (project.undo().paths, undone(project)) == (paths, [True])


def test_mcp_lists_and_undoes_prompts(folder):
    agent = Agent(folder)
    agent.prompt("Make a")
    agent.step({"a": "1"})
    tools, without = (Tools(Source(folder), allowed) for allowed in (True, False))
    assert tools.korg_undo in tools.offered
    assert without.korg_undo not in without.offered
    assert tools.korg_undo(UndoArguments())["paths"] == ("a",)
    [row] = without.korg_prompts(PromptsArguments())["prompts"]
    assert (row["text"], row["undone"], names(folder)) == ("Make a", True, set())


@pytest.mark.parametrize("seed", range(3))
def test_prompts_are_undone_in_any_order_among_hand_edits(folder, project, seed):
    """Each edit has a line of its own, so the right files are known whatever the order."""
    rng = random.Random(seed)
    slots = rng.sample([(name, line) for name in "ab" for line in range(0, 60, 3)], 40)
    edits = {}

    def files(without=()):
        kept = {slot: who for slot, who in edits.items() if who not in without}
        return {n: "".join(f"{kept.get((n, i), '')} {i}\n" for i in range(60)) for n in "ab"}

    def edit(who, without=()):
        edits[slots.pop()] = who
        write(folder, files(without))

    write(folder, files())
    texts = [f"prompt-{number}" for number in range(4)]
    with project.session("agent:one") as one, project.session("agent:two") as two:
        in_force = {}
        for text in texts:
            session = rng.choice([one, two])
            session.prompt(text)
            in_force[session] = text
            for acting in [session, *rng.choices(list(in_force), k=2)]:
                with acting.step("edit"):
                    edit(in_force[acting])
                if rng.random() < 0.6:
                    edit("hand")
    with open_project(folder) as stored:
        for prompt in list_prompts(stored):
            diff = "".join(patch_of(stored, file).text for file in prompt.files).splitlines()
            added = [line[1:].split()[0] for line in diff if line[0] == "+" and line[1] != "+"]
            assert added == [who for who in edits.values() if who == prompt.text]
    seqs, gone = {prompt.text: prompt.seq for prompt in project.prompts()}, []
    for _ in range(7):
        standing = [text for text in texts if text not in gone]
        move = rng.choice(["bare", "named"] * bool(standing) + ["redo"] * bool(gone))
        if move == "redo":
            gone.pop()
            project.redo()
        else:
            gone.append(standing[-1] if move == "bare" else rng.choice(standing))
            project.undo() if move == "bare" else project.undo(seqs[gone[-1]])
        assert {name: (folder / name).read_text() for name in "ab"} == files(gone)
        assert undone(project) == [text in gone for text in texts]
        edit("hand", gone)


def test_a_bare_undo_takes_back_an_apply_before_older_prompts(folder, korg, project):
    run = recorded_campaign(folder)
    paths = project.undo().paths
    shell(korg, "touch older")
    with open_project(folder) as stored, session_of(stored, "apply") as recorder:
        apply(recorder, Landing(candidate_at(stored.ledger, run.candidate)), Actor.APPLY)
    shell(korg, "touch later")
    assert [project.undo().paths for _ in range(3)] == [("later",), paths, ("older",)]


@pytest.mark.parametrize(
    ("command", "output", "words"),
    [
        ("pytest -q", "2 passed in 0.01s", "1 check passed"),
        ("pytest -q | tail -3", "1 failed, 1 passed in 0.01s", "1 check failed"),
        ("npm test", "Tests:       1 failed, 1 total", "1 check failed"),
        ("npm test", "all good", "1 check ran without a clear result"),
    ],
)
def test_an_agents_tests_read_as_a_check(folder, korg, command, output, words):
    agent = Agent(folder)
    agent.prompt()
    agent.post(agent.begin(command=command), {"stdout": output})
    assert words in " ".join(korg("prompts").stdout.split())
