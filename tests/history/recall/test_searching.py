import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from korg.errors import KorgError
from korg.history.project.projects import Project
from korg.history.recall import documents, searching
from korg.history.recall import index as indexing
from korg.history.recall.index import erase_recall_index, index_folder
from korg.history.recall.query import RecallQuery
from korg.history.recall.searching import Search, recall, recall_everywhere
from korg.history.record.calls import Call
from tests.history.recordings import rewind_to, step
from tests.support.histories import AGENT, call, json_of, session

TOKEN = "ghp_" + "a1B2" * 9
PADDING = "filler " * 200


def ask(project, text, mode="words", **filters):
    return recall(project, Search(RecallQuery(text, mode=mode, **filters), None))


def seqs(project, text, **how):
    return [hit.seq for hit in ask(project, text, **how).hits]


def say(recorder, text):
    return call(recorder, "user_prompt", {"prompt": text}).seq


def index_bytes(project):
    return b"".join(file.read_bytes() for file in index_folder(project).iterdir())


def test_words_are_found_in_any_script_and_by_their_parts(recorder):
    found_by = {
        "修复数据库连接的login超时": ["库", "连接", "数据库连接", "login超时", "超时 修复"],
        "call parseHTTPDate": ["parse", "http date", "parseHTTPDate", "parsehttpdate", "HTTPDate"],
        "see src/auth/user_store.py": ["auth", "user_store", "userStore", "auth/user_store.py"],
        "Cafés on GitHub at 7cfe4e4ab": ["cafe", "github", "7cfe4e4", '"on github"'],
        "NOT this OR that": ["NOT", "OR that", "this*", "(this)"],
        "버그를 수정": ["버그"],
    }
    said = {text: say(recorder, text) for text in found_by}
    for text, queries in found_by.items():
        for query in queries:
            assert seqs(recorder.project, query) == [said[text]], query
    for query in ("据数", "parse auth", '"github on"', "parse OR auth", "***"):
        assert seqs(recorder.project, query) == [], query


def test_hits_are_ranked_filtered_and_shown_near_their_words(recorder, folder):
    project = recorder.project
    prompt = say(recorder, "walrus walrus")
    reply = call(recorder, "llm_inference", {"messages": ["narwhal"]}, {"text": "a walrus or two"})
    with session(folder, "later") as other:
        long = call(other, "Bash", {"command": "ls"}, {"output": f"{PADDING}walrus\x1b[2J"})
    hits = ask(project, "walrus").hits
    assert [hit.seq for hit in hits] == [prompt, reply.seq, long.seq]
    assert hits[2].snippet.startswith("…")
    assert hits[2].snippet.endswith("filler walrus\\x1b[2J")
    assert seqs(project, "walrus", limit=1) == [prompt]
    assert seqs(project, "walrus", tools=("llm_inference",)) == [reply.seq]
    assert seqs(project, "walrus", session="lat") == [long.seq]
    assert seqs(project, "ALRU two", mode="substring") == [reply.seq]
    assert seqs(project, "narwhal") == []


def test_any_query_is_text(recorder):
    seq = say(recorder, "anchor \0 \udcff")
    letters = st.characters(codec=None) | st.sampled_from([*"\"*^:-+(){}' \0\ud800库\uff02", "OR"])

    @settings(max_examples=80)
    @given(st.lists(letters, max_size=12).map("".join))
    @example("a" * 990)
    @example("a " * 490)
    def check(text):
        assert seqs(recorder.project, f"anchor {text}", tools=(text,)) == []
        assert seqs(recorder.project, f"{text} absent") == []
        assert seqs(recorder.project, f"{text} absent", mode="substring") == []

    check()
    assert seqs(recorder.project, '"anchor\0 \ud800') == []
    assert seqs(recorder.project, '"anchor\0') == [seq]
    for text, why in ((" \n", "empty"), ("x" * 10**6, "over 1,000")):
        with pytest.raises(KorgError, match=why):
            RecallQuery(text)


def test_a_step_is_found_once_and_marked_when_abandoned(recorder):
    project, first = recorder.project, step(recorder, {"a": "1"})
    begun = recorder.start(Call(AGENT, "Bash", {"command": "make ibex"}))
    assert len(seqs(project, "ibex")) == 1
    (project.root / "gazelle.py").write_text("")
    done = recorder.finish(begun, {}, True, 0)
    assert seqs(project, "ibex") == seqs(project, "gazelle") == [done.seq]
    rewind_to(recorder, first.seq)
    assert [hit.abandoned for hit in ask(project, "ibex").hits] == [True]
    assert [hit.abandoned for hit in ask(project, "work").hits] == [False]


def test_secrets_and_erased_blobs_leave_no_trace(recorder):
    project = recorder.project
    result = {"output": f"okapi {PADDING}", "error": f"tapir {TOKEN} {PADDING}"}
    event = call(recorder, "Bash", {"command": f"echo {TOKEN}"}, result)
    assert seqs(project, "okapi") == [event.seq]
    assert b"okapi" in index_bytes(project)
    assert seqs(project, TOKEN) == []
    assert b"a1b2" not in index_bytes(project).lower()
    blob = project.ledger.blobs.path(event.result["output"]["_ref"].removeprefix("sha256:"))
    aside = blob.rename(project.root.parent / "aside")
    with project.ledger.lock.held():
        erase_recall_index(project)
    assert index_bytes(project) == b""
    assert (seqs(project, "okapi"), seqs(project, "tapir")) == ([], [event.seq])
    assert b"okapi" not in index_bytes(project)
    aside.rename(blob)


def test_only_new_events_are_read_and_a_limit_is_owned_up_to(recorder, monkeypatch):
    project, read = recorder.project, []
    old = [say(recorder, "lemur") for _ in range(3)]
    monkeypatch.setattr(indexing, "BATCH", 1)
    hurried = recall(project, Search(RecallQuery("lemur", mode="words"), None, patience=0))
    assert "not indexed yet" in hurried.notes[0]
    assert seqs(project, "lemur") == old[::-1]
    new = say(recorder, "lemur")
    monkeypatch.setattr(
        indexing,
        "read_document",
        lambda event, blobs: read.append(event.seq) or documents.read_document(event, blobs),
    )
    assert (seqs(project, "lemur")[0], read) == (new, [new])
    monkeypatch.setattr(searching, "RANKED", 4)
    assert "Only the newest 4 matches" in ask(project, "lemur").notes[0]


@pytest.mark.parametrize("harm", ["deleted", "garbage", "cut", "unwritable", "read-only"])
def test_the_index_is_only_a_cache(recorder, harm):
    project, first = recorder.project, say(recorder, "heron")
    assert seqs(project, "heron") == [first]
    second, folder = say(recorder, "heron"), index_folder(project)
    (file,) = folder.iterdir()
    if harm in ("deleted", "unwritable"):
        shutil.rmtree(folder)
    if harm == "unwritable":
        folder.touch()
    elif harm == "garbage":
        file.write_bytes(file.read_bytes()[:4096] + b"\xff" * 40_000)
    elif harm == "cut":
        os.truncate(file, 5000)
    elif harm == "read-only":
        file.chmod(0o400)
        folder.chmod(0o500)
    assert seqs(project, "heron") == [second, first]
    if harm == "read-only":
        folder.chmod(0o700)


def test_a_replaced_ledger_is_noticed_and_all_projects_are_searched(tmp_path):
    stores = []
    for name in ("otter", "badger"):
        (tmp_path / name).mkdir()
        with session(tmp_path / name) as recorder:
            seq = say(recorder, f"a {name} sleeps")
            stores.append(recorder.project.path)
    answer = recall_everywhere(Search(RecallQuery("sleeps", mode="words"), None))
    assert {hit.project for hit in answer.hits} == {str(tmp_path / n) for n in ("otter", "badger")}
    for file in stores[1].glob("ledger.jsonl*"):
        shutil.copy(file, stores[0])
    with Project(stores[0]) as project:
        assert (seqs(project, "otter"), seqs(project, "badger")) == ([], [seq])
    (stores[1] / "project.json").write_text("{")
    answer = recall_everywhere(Search(RecallQuery("sleeps", mode="words"), None))
    assert len(answer.hits) == 1
    assert "was not searched" in answer.notes[0]


def test_searches_and_erasures_can_overlap(recorder, korg, monkeypatch):
    said = [say(recorder, "gecko") for _ in range(10)][::-1]
    monkeypatch.setattr(indexing, "BATCH", 2)
    start = threading.Barrier(3)

    def search(_):
        with Project(recorder.project.path) as project:
            start.wait()
            erase_recall_index(project)
            return seqs(project, "gecko")

    with ThreadPoolExecutor(4) as pool:
        command = pool.submit(json_of, korg, "recall", "gecko", "--mode", "words")
        assert list(pool.map(search, range(3))) == [said] * 3
    assert [hit["seq"] for hit in command.result()["hits"]] == said


@pytest.mark.skipif(bool(find_spec("fastembed")), reason="the semantic extra is installed")
def test_the_command_shows_hits_and_explains_refusals(recorder, korg, tmp_path):
    seq = say(recorder, "feed the [bold]yak")
    shown = korg("recall", "yak", "feed", "--all", cwd=tmp_path).stdout
    assert shown.startswith(f"{seq}  user_prompt")
    assert "feed the [bold]yak" in shown
    assert "No session starts" in korg("recall", "yak", "--session", "zz", code=2).stderr
    with pytest.raises(KorgError, match="`semantic` extra"):
        ask(recorder.project, "yak", mode="semantic")


def test_a_snippet_shows_a_command_once(korg):
    korg("exec", "--", "true", "okapi")
    (hit,) = json_of(korg, "recall", "okapi", "--mode", "words")["hits"]
    assert hit["snippet"] == "true okapi"
