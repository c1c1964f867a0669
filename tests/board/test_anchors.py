import json

from korg.history.project.projects import project_at
from korg.history.proof.verification import anchors_path, verify_project
from tests.support.boards import captured_session
from tests.support.projects import eventually


def test_the_stores_anchors_are_judged_as_korg_verify_does(board, folder):
    captured_session(folder)
    with project_at(folder) as project:
        good = {"seq_id": 2, "entry_hash": project.ledger.event(2).hash}
        for anchor, state in [
            (good, "valid"),
            (good | {"seq_id": 3}, "invalid"),
            (good | {"seq_id": 9000}, "invalid"),
            ([[], "no anchor"], "invalid"),
            (good, "valid"),
        ]:
            anchors_path(project).write_text(json.dumps(anchor) + "\n")
            chain = eventually(lambda: (now := board.chain()).state != "verifying" and now)
            assert (chain.state, chain.problems) == (state, verify_project(project).errors)
