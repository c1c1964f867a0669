from korg.board import Board
from korg.board.shapes.swarm import Series
from tests.support.boards import PLAN, captured_session, recorded_campaign, staged


def values(series):
    return [point.value for point in series.points]


def states(things):
    return [thing.state for thing in things]


def test_a_campaign_is_followed_from_plan_to_landing(board, folder):
    with staged(folder) as stage:
        swarm = board.swarm()
        assert (swarm.status, states(swarm.personas)) == ("running", ["idle"] * 5)
        assert swarm.tokens_per_second == swarm.progress == swarm.drift == Series()
        request = stage.plan()
        swarm = board.swarm()
        [question] = swarm.pending
        assert (swarm.status, question.seq) == ("waiting", request.seq)
        assert [package.id for package in question.plan.packages] == ["fix", "docs"]
        assert board.sessions()[0].status == "waiting"
        stage.approve(request)
        with stage.building(PLAN["packages"][0]):
            swarm = board.swarm()
            assert states(swarm.contract.packages) == ["working", "pending"]
            assert states(swarm.personas) == ["done", "done", "working", "idle", "done"]
            assert swarm.personas[2].doing.startswith("builds")
        assert values(board.swarm().progress) == [0, 0.5]
        stage.complete("Given up.", "gave_up")
    assert (board.swarm().status, board.swarm().summary) == ("failed", "Given up.")
    with Board(folder) as fresh:
        assert fresh.swarm() == board.swarm()


def test_every_figure_comes_from_the_events(board, folder):
    run = recorded_campaign(folder)
    swarm = board.swarm()
    assert (swarm.tokens, swarm.denials) == (4 * 500 + 40 + 120 + 90 + 90, 1)
    assert (swarm.steps, swarm.model_calls) == (8, 4)
    assert values(swarm.tokens_per_second) == [40, 60, 90, 90]
    assert values(swarm.progress) == [0, 0.5, 1]
    assert (values(swarm.drift), swarm.drift.threshold) == ([0.38, 0.46], 0.9)
    assert [(gate.state, gate.text) for gate in swarm.gates] == [
        ("warning", "confined by bubblewrap, 1 denial"),
        ("ok", "2 approved"),
        ("ok", "check passed"),
        ("ok", "diff not flagged"),
    ]
    assert [(each.seq, each.best) for each in swarm.candidates] == [(run.candidate, True)]
    assert [criterion.met for criterion in swarm.contract.criteria] == [True]


def test_a_goal_that_cannot_be_scored_gives_no_drift(board, folder):
    with staged(folder) as stage:
        stage.drift("plan", "captain", 0, furthest=None)
        assert (board.swarm().drift, board.swarm().gates[3].state) == (Series(), "none")
        stage.drift("plan", "captain", 20)
        assert (values(board.swarm().drift), board.swarm().gates[3].state) == ([0.98], "warning")


def test_a_run_whose_process_is_gone_asks_nothing(board, folder):
    with staged(folder) as stage:
        stage.plan()
        assert board.swarm().pending
    swarm = board.swarm()
    assert (swarm.status, swarm.pending) == ("interrupted", [])
    assert swarm.gates[1].state == "none"


def test_another_agents_session_gives_what_its_events_hold(board, folder):
    run, captured = recorded_campaign(folder), captured_session(folder)
    swarm = board.swarm()
    assert (swarm.session, swarm.personas, swarm.contract) == (captured.session, [], None)
    assert [(each.name, each.steps, each.tokens) for each in swarm.workers] == [
        ("claude-code", 3, 930)
    ]
    assert (values(swarm.tokens_per_second), swarm.gates) == ([50], [])
    assert board.swarm(run.session).status == "succeeded"
    assert board.swarm("no-such-session").session is None


def test_a_long_session_shows_its_state_at_once_and_its_counts_in_the_end(
    board, folder, monkeypatch
):
    recorded_campaign(folder)
    whole = board.swarm()
    monkeypatch.setattr("korg.board.folds.COUNTING_SECONDS", -1)
    monkeypatch.setattr("korg.board.folds._ITEMS_AT_A_TIME", 1)
    with Board(folder) as slow:
        swarm = slow.swarm()
        assert (swarm.loading, swarm.status, swarm.contract) == (True, "succeeded", whole.contract)
        while swarm.loading:
            swarm = slow.swarm()
    assert swarm == whole
