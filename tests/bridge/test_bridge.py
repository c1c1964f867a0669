import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import korg_bridge
from korg.ledger.canonical import ZERO_HASH, entry_hash, preimage
from korg.ledger.keys import key_path
from korg.ledger.verify.files import verify_file
from korg_bridge import Bridge, CausalityError, JournalError

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.json"


def read(path):
    return json.loads(path.read_bytes())


def call(bridge, args=None, **more):
    given = {"result": {}, "success": True, "duration_ms": 1} | more
    return bridge.record_tool_call("agent:test@1", "Edit", args or {}, **given)


def old_events(hmac_key=None):
    """As korg 0.1 wrote them: unsigned, with no session, and with a float."""
    events, previous = [], ZERO_HASH
    for seq in (1, 2):
        clock = {"physical": 4102444800000, "logical": seq, "actor_id": 1}
        event = {
            "schema_version": "1.0",
            "seq_id": seq,
            "metadata": {"event_id": f"id-{seq}", "root_event_id": "id-1", "emitted_at": clock},
            "event": {"event_type": "CapabilityScaled", "id": "café", "scale": 1.0},
            "prev_hash": previous,
        }
        event["entry_hash"] = previous = entry_hash(preimage(event), hmac_key)
        events.append(event)
    return events


def test_a_program_for_0_1_leaves_an_array_that_verifies(path, korg):
    bridge = Bridge(str(path))
    assert (bridge.last_seq_id(), korg_bridge.__version__) == (0, "0.3.3")
    prompt = bridge.record_user_prompt("add a route")
    plain = bridge.record_llm_call("m", 10, 5, 7, prompt, uncached_input_tokens=3)
    cached = bridge.record_llm_call("m", 10, 5, 7, plain, "agent:x@1", "hi", 4, 0, 6)
    reference = {"_ref": "sha256:" + "a" * 64, "size_bytes": 2000}
    listed = {"sha256": "a" * 64, "size_bytes": 2000}
    args = {"old": reference, "new": "x" * 5000}
    assert call(bridge, args, triggered_by=cached, payload_refs=[listed]) == 4
    assert bridge.flush() is None
    assert repr(bridge) == "<korg_bridge.Bridge events=4 last_seq_id=4>"

    events = read(path)
    cache = {"cache_read_tokens": 4, "cache_creation_tokens": 0, "uncached_input_tokens": 6}
    assert [(e["event"]["args"], e["event"]["result"]) for e in events] == [
        ({"prompt": "add a route"}, {"success": True}),
        ({"model": "m", "prompt_tokens": 10}, {"completion_tokens": 5}),
        ({"model": "m", "prompt_tokens": 10} | cache, {"completion_tokens": 5, "text": "hi"}),
        (args, {}),
    ]
    assert events[0]["event"]["source_agent"] == "human:claude-code-user"
    assert events[3]["event"]["payload_refs"] == [listed | {"label": ""}]
    assert [e["metadata"]["triggered_by"] for e in events] == [None, 1, 2, 3]
    assert {e["metadata"]["actor_id"] for e in events} == {"korg:bridge"}
    assert path.with_suffix(".lock").exists()
    verdict = json.loads(korg("verify", path, "--json").stdout)
    assert (verdict["event_count"], verdict["event_sigs_ok"]) == (4, True)


def test_secrets_are_redacted_and_odd_values_still_verify(path):
    call(Bridge(path), {"command": f"gh {TOKEN}", "t": 0.5, "name": "\udcff"}, duration_ms=2**60)
    assert TOKEN not in path.read_text()
    assert read(path)[0]["event"]["redacted"] == ["args.command"]
    assert verify_file(path).valid


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"triggered_by": 2}, CausalityError),
        ({"triggered_by": 0}, CausalityError),
        ({"duration_ms": 2**63}, ValueError),
        ({"duration_ms": -1}, ValueError),
        ({"duration_ms": "1"}, TypeError),
        ({"result": {"when": object()}}, TypeError),
        ({"result": LOOP}, TypeError),
        ({"payload_refs": [{"sha256": "a"}]}, TypeError),
        ({"payload_refs": "a"}, TypeError),
    ],
)
def test_a_bad_call_writes_nothing(path, given, error):
    bridge = Bridge(path)
    bridge.record_user_prompt("go")
    before = path.read_bytes()
    with pytest.raises(error):
        call(bridge, **given)
    assert path.read_bytes() == before
    assert call(bridge) == 2


def test_a_lock_that_cannot_be_opened_is_an_os_error(path):
    with pytest.raises(FileNotFoundError):
        Bridge(path, lock_path=path.parent / "missing" / "lock")


@pytest.mark.parametrize(("indent", "encoding"), [(2, "utf-8"), (None, "utf-8"), (4, "utf-8-sig")])
def test_an_old_journal_is_continued_with_its_bytes_link_and_mode(path, indent, encoding):
    text = json.dumps(old_events(), indent=indent, ensure_ascii=False)
    path.write_text(text + "\n\n", encoding, newline="\r\n")
    path.chmod(0o640)
    kept = path.read_bytes().rstrip().removesuffix(b"]").rstrip()
    link = path.with_name("link.json")
    link.symlink_to(path)
    assert call(Bridge(link), triggered_by=2) == 3
    assert path.read_bytes().startswith(kept)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
    metadata = read(path)[2]["metadata"]
    assert (metadata["causation_id"], metadata["emitted_at"]["logical"]) == ("id-2", 3)
    assert verify_file(path).valid


def test_the_public_flat_journal_is_continued(path, public_data):
    path.write_bytes((public_data / "ledger-v1" / "journal.json").read_bytes())
    assert call(Bridge(path), triggered_by=2) == 3
    assert verify_file(path).valid


def test_a_journal_from_before_hashes_is_continued(path):
    path.write_text(json.dumps([{"seq_id": 1, "tool_name": "user_prompt"}]))
    assert [call(Bridge(path), triggered_by=1) for _ in range(2)] == [2, 3]
    assert verify_file(path).errors == ["seq 1: missing entry_hash (the event is not chained)"]


@pytest.mark.parametrize("text", ["", "[]", "[ ]\n"])
def test_an_empty_file_is_an_empty_journal(path, text):
    path.write_text(text)
    assert call(Bridge(path)) == 1
    assert verify_file(path).valid


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (json.dumps(old_events()).replace("id-2", "id-3"), "damaged at seq 2"),
        (json.dumps(old_events()[1:]), "damaged at seq 2"),
        (json.dumps(old_events())[:-9], "not JSON"),
        (json.dumps(old_events(b"key")), "HMAC"),
        (json.dumps(old_events()[0]), "not a JSON array"),
        ('[{"name": "something else"}]', "seq_id"),
    ],
    ids=["edited", "beheaded", "cut", "hmac", "lines", "other"],
)
def test_a_journal_that_cannot_be_continued_is_left_alone(path, text, reason):
    path.write_text(text)
    with pytest.raises(JournalError, match=reason):
        Bridge(path)
    assert path.read_text() == text


@pytest.mark.parametrize("word", ["mine", "theirs"])
def test_an_edit_after_opening_is_noticed(path, word):
    bridge = Bridge(path)
    bridge.record_user_prompt("mine")
    Bridge(path).record_user_prompt("theirs")
    path.write_text(path.read_text().replace(word, "edited"))
    with pytest.raises(JournalError, match="damaged"):
        call(bridge)


def test_an_hmac_key_is_not_silently_ignored(path, monkeypatch):
    monkeypatch.setenv("KORG_LEDGER_HMAC_KEY", "key")
    with pytest.raises(JournalError, match="KORG_LEDGER_HMAC_KEY"):
        Bridge(path)


def test_a_new_key_is_announced(path):
    bridge = Bridge(path)
    call(bridge)
    key_path().unlink()
    assert call(bridge, triggered_by=1) == 3
    verdict = verify_file(path)
    assert (verdict.valid, len(verdict.signers)) == (True, 2)


def test_processes_and_threads_lose_no_event(path):
    program = (
        "import sys, korg_bridge; bridge = korg_bridge.Bridge(sys.argv[1]); print(flush=True)\n"
        "for _ in range(20): print(bridge.record_user_prompt('go'))"
    )
    bridge = Bridge(path)
    others = [
        subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    others[0].stdout.readline()
    with ThreadPoolExecutor(4) as pool:
        seqs = list(pool.map(bridge.record_user_prompt, ["go"] * 20))
    seqs += [int(seq) for other in others for seq in other.communicate()[0].split()]
    assert sorted(seqs) == list(range(1, 61))
    assert bridge.last_seq_id() == 60
    assert verify_file(path).valid
