import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.ledger.canonical import canonical
from korg.ledger.certificates import paths
from korg.ledger.certificates.attestation import attest, is_test_path

A, B, C = ("a" * 40, "b" * 40, "c" * 40)


def change(before, after, path="f.py"):
    modes = {"before_mode": before and "100644", "after_mode": after and "100644"}
    return {"path": path, "before": before, "after": after} | modes


def step(*changes, **fields):
    return {"tool_name": "edit", "after": {"tree": A}, "changes": list(changes)} | fields


def attested(*bodies, blobs=None, version=2):
    events = [
        {
            "seq_id": seq,
            "event": body,
            "metadata": {"speculative": body.get("worktree"), "tags": {"session": "s"}},
        }
        for seq, body in enumerate(bodies, 1)
    ]
    return attest(events, blobs or {}, version)


@pytest.mark.parametrize(
    ("steps", "by"),
    [
        ([step(change(A, B)), step(change(B, C))], "agent"),
        ([step(change(A, B)), step(change(A, C))], "mixed"),
        ([step(change(A, C), shared_with=[9])], "mixed"),
        ([step(change(A, B)), step(change(B, C), event_type="FilesChanged")], "mixed"),
        ([step(change(A, C), event_type="Gap", shared_with=[9])], "no agent"),
    ],
)
def test_a_path_is_an_agents_only_if_its_steps_alone_lead_there(steps, by):
    (entry,) = attested(*steps)["paths"]
    assert (entry["before"], entry["after"], entry["by"]) == (A, C, by)


def test_of_a_campaign_only_the_landing_changes_the_project():
    check = {"tool_name": "check", "started": 1, "result": {"check": "passed", "command": "t"}}
    found = attested(
        step(change(A, B, "lost.py"), worktree=True),
        step(tool_name="rollback", worktree=True),
        check | {"worktree": True},
        {"event_type": "Candidate", "changes": [change(A, C)]},
        {"event_type": "RestoreStarted"},
        step(change(A, C), tool_name="land", started=5, result={"check": "passed", "merged": True}),
    )
    assert [(each["path"], each["by"]) for each in found["paths"]] == [("f.py", "agent")]
    assert [(each["kind"], each["speculative"]) for each in found["checks"]] == [
        ("check", True),
        ("merged landing", False),
    ]
    assert [(each["seq"], each["kind"]) for each in found["rewinds"]] == [(2, "rollback")]


def test_whatever_closes_a_restore_is_a_rewind():
    found = attested({"event_type": "RestoreStarted"}, {"event_type": "NewKind", "started": 1})
    assert found["rewinds"] == [{"seq": 2, "kind": "NewKind", "target": None, "speculative": False}]


@pytest.mark.parametrize(
    ("command", "result", "expected"),
    [
        ("pytest -q", {"exit_code": 0}, ["passed"]),
        ("cd app && .venv/bin/python -m pytest 2>&1", {"exit_code": 1}, ["failed"]),
        ("npm test", {"exit_code": None}, ["no failure reported"]),
        ("pytest | tail", {"exit_code": 0}, []),
        ("cargo test || true", {"exit_code": 0}, []),
        ("pytest -q\ntrue", {"exit_code": 0}, []),
        ("echo pytest", {"exit_code": 0}, []),
        ("pytest", {"denied": "no"}, []),
    ],
)
def test_in_version_1_a_command_is_a_check_only_if_its_exit_code_is_the_tests(
    command, result, expected
):
    call = {"tool_name": "Bash", "args": {"command": command}, "result": result}
    assert [check["result"] for check in attested(call, version=1)["checks"]] == expected
    assert "passed" not in [check["result"] for check in attested(call)["checks"]]


def test_a_reported_call_named_check_is_none():
    assert attested({"tool_name": "check", "result": {"check": "passed"}})["checks"] == []


def test_changed_tests_are_found_by_name_or_by_the_runs_report():
    assert all(map(is_test_path, ["tests/a.txt", "a/b_test.go", "x.spec.ts", "conftest.py"]))
    assert not any(map(is_test_path, ["latest.py", "contest/a.py", "attestation.py"]))
    found = attested(
        step(*(change(A, B, path) for path in ("lib.rs", "main.rs", "test_a.py", "test_b.py"))),
        step(change(B, A, "test_b.py")),
        {"tool_name": "session_complete", "result": {"tests_changed": ["lib.rs", "unlanded.rs"]}},
    )
    assert found["tests_changed"] == ["lib.rs", "test_a.py"]
    assert found["not_captured"]["sessions_without_end"] == []


def test_what_was_denied_or_not_captured_is_listed():
    found = attested(
        {"tool_name": "Bash", "success": False, "result": {"denied": "policy"}},
        {"event_type": "StepStarted"},
        {"event_type": "StepStarted"},
        {"event_type": "Gap", "started": 3, "reason": "died"},
        {"tool_name": "Edit", "imported": "claude", "redacted": ["args"]},
        {"tool_name": "user_prompt", "imported": "claude", "payload_refs": [{"sha256": "x"}]},
    )
    assert found["denials"] == [{"seq": 1, "tool": "Bash", "reason": "policy"}]
    assert found["not_captured"] == {
        "gaps": [{"seq": 4, "reason": "died"}],
        "open_steps": [2],
        "imported_calls": [5],
        "sessions_without_snapshot": ["s"],
        "sessions_without_end": ["s"],
        "redacted": [5],
        "blobs_left_out": 1,
        "unread_changes": [],
    }


def test_one_blob_named_by_many_events_is_read_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(paths, "MAX_CHANGES", 4)
    text = json.dumps([change(A, B), change(A, B, "g.py")])
    sha256 = hashlib.sha256(text.encode()).hexdigest()
    events = [step() | {"changes": {"_ref": f"sha256:{sha256}"}}] * 3
    assert attested(*events, blobs={sha256: text})["not_captured"]["unread_changes"] == [3]
    assert attested(*events)["not_captured"]["unread_changes"] == [1, 2, 3]


def test_any_value_in_any_field_gives_an_attestation():
    hostile = [None, True, 1.5, -1, "", "\ud800", [], [[]], [{}], {}, {"_str": "z"}, {"_ref": []}]
    body = step(change(A, B), tool_name="check", started=1, args={"command": "pytest"})
    body |= {"result": {"check": "passed", "command": "t", "tests_changed": [], "exit_code": 0}}
    body |= {"payload_refs": [{"sha256": A}], "event_type": "AgentToolCall", "success": False}
    holders = [body, body["changes"][0], body["args"], body["result"], body["payload_refs"][0]]
    for holder in holders:
        for key, kept in list(holder.items()):
            for holder[key] in hostile:
                assert canonical(attested(body, body | {"tool_name": "session_complete"}))
            holder[key] = kept


@settings(max_examples=40)
@given(st.text() | st.sampled_from(["[" * 5000, "[1]", '[{"path":NaN}]', "9" * 5000]))
def test_any_blob_gives_an_attestation(text):
    event = step() | {"changes": {"_ref": f"sha256:{'0' * 64}"}}
    assert attested(event, blobs={"0" * 64: text})["paths"] == []
