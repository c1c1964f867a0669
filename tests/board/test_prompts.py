import pytest

from korg.board import Board
from korg.errors import KorgError, Refusal
from korg.history.control.decisions import Decision, record_decision
from korg.history.events import Actor
from korg.history.record import Call
from tests.support.boards import SECRET, conversation, recorded_campaign, staged
from tests.support.hooking import Agent


def test_prompts_stand_side_by_side_with_what_came_of_each(board, folder):
    seqs = conversation(folder)
    tidy, fix = board.prompts().prompts
    assert (fix.seq, fix.text, fix.answer) == (seqs.fix, "Fix add", "add returns the sum.")
    assert (fix.added, fix.removed, fix.checks, fix.steps) == (1, 1, "1 check passed", 2)
    assert fix.cost_usd > 0
    assert fix.cost.endswith("at list price")
    assert board.swarm().cost_usd == pytest.approx(fix.cost_usd + tidy.cost_usd)
    assert [row.seq for row in board.steps(seqs.fix).rows] == [seqs.edit, seqs.check]
    assert [row.seq for row in board.steps(seqs.tidy).rows] == [seqs.deletion, seqs.note]
    [patch] = board.prompt_diff(seqs.fix).patches
    assert "+    return a + b" in patch.text
    assert [row.lines for row in board.rows().rows if row.action == "prompt"] == ["", ""]
    with pytest.raises(KorgError, match="not a prompt"):
        board.steps(seqs.edit)


def test_a_card_gains_the_answer_that_only_the_stop_hook_gives(board, folder):
    agent = Agent(folder)
    agent.prompt()
    agent.step({"a": "1"})
    assert not board.prompts().prompts[0].answer
    agent.send("Stop", last_assistant_message="Done.")
    assert board.prompts().prompts[0].answer == "Done."


def test_prompts_and_steps_come_a_page_at_a_time(board, folder):
    seqs = conversation(folder)
    first = board.prompts(limit=1)
    second = board.prompts(before=first.older, limit=1)
    assert [page.prompts[0].seq for page in (first, second)] == [seqs.tidy, seqs.fix]
    assert second.older is None
    for prompt, steps in (
        (seqs.fix, [seqs.check, seqs.edit]),
        (seqs.tidy, [seqs.note, seqs.deletion]),
    ):
        latest = board.steps(prompt, limit=1)
        earlier = board.steps(prompt, latest.older, 1)
        assert ([row.seq for row in latest.rows + earlier.rows], earlier.older) == (steps, None)


def test_a_long_prompt_shows_its_text_and_steps_before_it_is_counted(board, folder, monkeypatch):
    seqs = conversation(folder)
    whole = board.prompts()
    monkeypatch.setattr("korg.board.folds.COUNTING_SECONDS", -1)
    monkeypatch.setattr("korg.board.folds._ITEMS_AT_A_TIME", 1)
    with Board(folder) as slow:
        page = slow.prompts()
        assert (page.prompts[0].loading, page.prompts[0].text) == (True, "Tidy up")
        assert [(card.loading, card.undoable, card.answer) for card in page.prompts] == [
            (True, True, "I removed a stray file, and described add."),
            (True, True, "add returns the sum."),
        ]
        assert slow.steps(seqs.tidy) == board.steps(seqs.tidy)
        while any(card.loading for card in page.prompts):
            page = slow.prompts()
    assert page == whole


def test_a_deleted_env_is_named_without_its_contents(board, folder):
    seqs = conversation(folder)
    for diff in board.detail(seqs.deletion), board.prompt_diff(seqs.tidy):
        patch = diff.patches[0]
        assert (patch.path, patch.status, patch.private) == (".env", "deleted", True)
        assert SECRET not in repr(diff)
    assert board.swarm().paths == [".env", "calc.py", "docs/api/add.md"]


def test_what_is_undone_is_marked_and_is_no_session(board, folder):
    seqs = conversation(folder)
    assert board.prompts().prompts[0].undoable
    board.undo(seqs.deletion).apply()
    assert [(row.undone, row.undoable) for row in board.steps(seqs.tidy).rows] == [
        (True, False),
        (False, True),
    ]
    assert board.prompts().prompts[0].partly_undone
    board.undo(seqs.fix).apply()
    assert [card.undone for card in board.prompts().prompts] == [False, True]
    assert [row.seq for row in board.rows().rows if row.undone and row.changed] == [
        seqs.edit,
        seqs.deletion,
    ]
    assert board.swarm().paths == ["docs/api/add.md"]
    board.redo().apply()
    assert not board.prompts().prompts[1].undone
    board.rewind(seqs.tidy, before=True).apply()
    assert board.prompts().prompts[0].undone
    assert [each.session for each in board.sessions()] == [seqs.session]


def test_a_run_is_one_prompt_with_what_it_landed(board, folder):
    run = recorded_campaign(folder)
    [card] = board.prompts().prompts
    assert (card.status, card.changed, card.resumable) == ("succeeded", 2, False)
    assert [row.seq for row in board.steps(run.prompt).rows if row.undoable] == [run.landing]


def test_a_run_lists_no_read_of_korgs_own_and_has_no_tick_for_unchanged_code(board, folder):
    with staged(folder) as stage:
        with stage.worker("baseline", "evaluator", "measure") as where:
            check = Call("agent:evaluator@0.2.0", "check", {"command": "pytest"}, where)
            passed = {"check": "passed", "exit_code": 0, "output": "1 passed in 0.01s"}
            step = stage.recorder.call(check, passed).seq
        with stage.worker("harper", "harper", "explore") as where:
            stage.recorder.call(Call(Actor.LEADER, "read_file", {"path": "calc.py"}, where), {})
        stage.complete("The run was interrupted.", "interrupted")
    [card] = board.prompts().prompts
    assert (card.steps, [row.seq for row in board.steps(card.seq).rows]) == (1, [step])
    assert (card.checks, card.answer, card.summary) == ("", "", "The run was interrupted.")


@pytest.mark.parametrize(("before", "after"), [("failed", "passed"), ("passed", "failed")])
def test_a_runs_last_check_is_its_candidates(board, folder, before, after):
    results = {"baseline": before, "candidate": after, "candidate-unchanged": before}
    with staged(folder) as stage:
        for worker, result in results.items():
            with stage.worker(worker, "evaluator", "measure") as where:
                check = Call("agent:evaluator@0.2.0", "check", {"command": "pytest"}, where)
                outcome = {"check": result, "output": f"1 {result} in 0.01s"}
                stage.recorder.call(check, outcome, result == "passed")
    [card] = board.prompts().prompts
    assert (card.checks, card.last_check) == (f"2 checks: 1 {before}, 1 {after}", after)


def test_taking_back_a_prompt_names_the_command_that_reopens_its_agent(board, folder, monkeypatch):
    seqs = conversation(folder)
    monkeypatch.chdir(folder)
    assert board.undo(seqs.note).apply().reopen == []
    assert board.rewind(seqs.fix, before=True).apply().reopen == [
        (f"To reopen Claude Code as it was before prompt {seqs.fix}:", "claude")
    ]


def test_a_rejected_landing_reads_rejected(board, folder):
    with staged(folder) as stage:
        stage.approve(stage.plan())
        asked = stage.build()
        record_decision(stage.recorder.ledger, asked, Decision("reject"), Actor.USER)
        stage.complete("The landing was rejected.", "gave_up")
    views = board.prompts().prompts[0], board.swarm(), board.sessions()[0]
    assert [view.status for view in views] == ["rejected"] * 3
    assert (views[0].answer, views[0].summary) == ("", "The landing was rejected.")


def test_an_answer_reaches_only_the_question_that_it_names(board, folder):
    with staged(folder, "one", "First task") as one:
        first = one.plan()
        with staged(folder, "two", "Second task", lease=False) as two:
            second = two.plan()
            assert [each.task for each in board.questions()] == ["First task", "Second task"]
            assert board.swarm().session == "one"
            board.decide(first.seq, "reject")
            with pytest.raises(Refusal, match="no longer waits"):
                board.decide(first.seq, "approve")
            assert [each.seq for each in board.questions()] == [second.seq]
    assert board.questions() == []
