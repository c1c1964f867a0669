"""Appending as an outside agent, and reading the ledger back."""

import hashlib
import json
import math
from concurrent.futures import ThreadPoolExecutor

from korg.history.project.projects import find_project
from tests.support.blobs import unpack
from tests.support.folders import contents, write
from tests.support.projects import ledger_path, recorded
from tests.support.serving import serving, tool_call

APPEND = "/api/agent/tool-call"


def session(seq):
    return recorded()[seq - 1]["metadata"]["tags"]["session"]


def page(served, **params):
    first, *lines = served.http.get("/api/journal", params=params).text.splitlines()
    assert first == f"// total events: {len(recorded())}"
    return [json.loads(line)["seq_id"] for line in lines]


def test_a_root_starts_a_session_and_a_child_joins_it_once(folder, korg):
    with serving(folder) as served:
        root = served.append(tool_name="user_prompt", unknown="ignored", payload_refs=None)
        other = served.append(triggered_by=None)
        child = served.append(triggered_by=root, source_id="a")
        assert session(child) == session(root) != session(other)
        assert recorded()[child - 1]["metadata"]["actor_id"] == "korg:api"

        assert served.append(triggered_by=root, source_id="a") == child
        assert served.append(triggered_by=other, source_id="a") == child + 1
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: served.append(source_id="b"), range(8))) == {child + 2}
        assert served.append(source_id="b", source_agent="agent:other") == child + 3
        for missing in (0, child + 4):
            said = served.post(APPEND, tool_call(triggered_by=missing), 400)
            assert f"no event {missing}" in said["error"]
    korg("verify")


def test_an_outsider_cannot_join_or_pose_as_korg(folder, korg):
    korg("exec", "--", "true")
    before = recorded()
    poses = [{"tool_name": "land"}, {"source_agent": "korg:leader"}, {"source_agent": "korg:exec"}]
    with serving(folder) as served:
        for fields in poses + [{"triggered_by": event["seq_id"]} for event in before]:
            served.post(APPEND, tool_call(**fields), 409)
        assert recorded() == before
        seq = served.append(event_type="LedgerRewind", started=3, after={"tree": "x"}, changes=[1])
    stored = recorded()[seq - 1]["event"]
    assert (stored["event_type"], stored["after"]) == (
        "AgentToolCall",
        before[-1]["event"]["after"],
    )
    assert not stored.keys() & {"started", "changes"}


def test_any_json_is_kept_and_every_view_copes(folder, korg):
    digest = "ab" * 32
    refs = [{"sha256": digest, "size_bytes": 2000, "label": "Read.text"}]
    reference = {"_ref": f"sha256:{digest}", "size_bytes": 2000}
    numbers = {"prompt": [1], "prompt_tokens": 10**400, "completion_tokens": -5, "stop": []}
    odd = [None, "\ud800", [math.inf], reference, {"text": reference, "path": 1.5}, numbers]
    tools = ("user_prompt", "llm_inference", "check", "session_complete")
    with serving(folder) as served:
        sent = {}
        for value in odd:
            seq = None
            for tool in tools:
                fields = {"args": value, "result": value, "payload_refs": refs}
                seq = served.append(tool_name=tool, triggered_by=seq, **fields)
                sent[seq] = value
                served.get(f"/api/detail/{seq}")
            for route in ("swarm", "sessions", "rows", "projections/campaign"):
                served.get(f"/api/{route}")
    with find_project(folder) as project:
        for seq, value in sent.items():
            body = unpack(project.ledger, project.ledger.event(seq).body)
            assert (body["args"], body["result"], body["source_refs"]) == (value, value, refs)
    for command in ("status", "log", "verify"):
        korg(command)


def test_changes_are_recorded_for_nobody_and_can_be_rewound(folder):
    write(folder, {"a.txt": "one\n", "b.txt": "kept\n"})
    with serving(folder) as served:
        first, then = served.append(), contents(folder)
        (folder / "a.txt").write_text("two\n")
        (folder / "b.txt").unlink()
        second, now = served.append(triggered_by=first), contents(folder)
        edit, call = (envelope["event"] for envelope in recorded()[-2:])
        assert [change["path"] for change in edit["changes"]] == ["a.txt", "b.txt"]
        assert "source_agent" not in edit
        assert ("changes" not in call, call["after"]) == (True, edit["after"])

        assert "+two" in served.get("/api/diff", to=second, **{"from": first})["patches"][0]["text"]
        assert served.get(f"/api/file/{first}", path="b.txt")["text"] == "kept\n"
        assert served.get(f"/api/files/{second}")["paths"][0]["path"] == "a.txt"
        assert [r["seq"] for r in served.get("/api/rows", changes=True)["rows"]] == [second - 1]

        served.post("/api/rewind", {"seq": first, "dryrun": True}, 400)
        seen = served.post("/api/rewind", {"seq": first, "dry_run": True})
        served.post("/api/rewind", {"seq": first, "fingerprint": "stale"}, 409)
        assert served.post("/api/redo", {"dry_run": True}, 409)["error"]
        assert contents(folder) == now
        done = served.post("/api/rewind", {"seq": first, "fingerprint": seen["fingerprint"]})
        assert (done["restored"], contents(folder)) == (2, then)
        served.post("/api/redo", {})
        assert contents(folder) == now
        served.post("/api/override", {"Rewind": first})
        assert contents(folder) == then


def test_the_journal_pages_through_the_whole_ledger_and_serves_blobs(folder):
    text = "é and more. " * 200
    with serving(folder) as served:
        assert served.http.get("/api/journal").text == "// total events: 0\n"
        root = served.append(result={"text": text})
        children = [served.append(triggered_by=root) for _ in range(104)]
        served.append(triggered_by=children[0])
        assert page(served) == list(range(9, 109))
        assert page(served, before=9) == list(range(1, 9))
        assert page(served, after=0, limit=3) == [1, 2, 3]
        assert page(served, after=3, before=6) == [4, 5]
        assert page(served, after=108) == []
        assert page(served, triggered_by=root) == children[-100:]
        assert page(served, triggered_by=root, after=children[-1]) == []
        shown = served.http.get("/api/journal?limit=1000").text.splitlines()[1:]
        assert list(map(json.loads, shown)) == recorded()
        whole = served.http.get("/api/journal?limit=1000&stored=true")
        assert whole.headers["content-type"] == "application/x-ndjson"
        assert whole.content.partition(b"\n")[2] == ledger_path().read_bytes()
        for childless in (children[1], 999):
            none = served.http.get(f"/api/journal?triggered_by={childless}")
            assert (none.status_code, none.headers["x-korg-journal-trigger-found"]) == (
                404,
                "false",
            )

        blob = served.http.get(f"/api/blob/{hashlib.sha256(text.encode()).hexdigest()}")
        assert blob.headers["content-type"] == "application/octet-stream"
        assert blob.content == text.encode()
        assert served.get(f"/api/blob/{'0' * 64}", 404)["sha256"] == "0" * 64
        assert served.get("/api/blob/xyz", 400).keys() >= {"error", "detail", "sha256"}

        path = ledger_path()
        path.write_bytes(path.read_bytes().replace(b"outsider", b"outsides", 1))
        assert "damaged" in served.post(APPEND, tool_call(), 409)["error"]
