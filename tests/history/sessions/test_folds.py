"""The cache of folds gives what a fresh fold gives, whatever happens to it or to the history."""

import pickle
import random
import threading

import pytest

from korg.history.project.stores import open_project
from korg.history.record import upkeep
from korg.history.sessions import folds, freezing
from korg.history.sessions.prompt_list import latest_starts, list_prompts, summary_at
from korg.history.sessions.prompt_summary import summarise_prompt
from korg.history.sessions.reading import latest_sessions, read_session, summarise
from korg.history.sessions.state import SessionState
from korg.history.sessions.status import last_session
from korg.ledger import journal
from korg.ledger.ledger import Ledger
from korg.settings import Settings
from tests.support import transcripts
from tests.support.boards import recorded_campaign
from tests.support.histories import json_of
from tests.support.hooking import Agent

SECRET = "llama-counting-words"


@pytest.fixture
def project(folder):
    with open_project(folder) as opened:
        yield opened


def fresh(project, limit=None):
    states = {name: read_session(project, name) for name in latest_sessions(project, 99)}
    prompts = (states[e.session].prompts[e.seq] for e in latest_starts(project, None, limit))
    summaries = [summarise_prompt(project, prompt) for prompt in prompts]
    return [summarise(project, state) for state in states.values()], summaries


def cached(project, limit=None):
    sessions = folds.summarise_sessions(project, latest_sessions(project, 99))
    return sessions, list_prompts(project, limit=limit)


def files(project):
    return sorted(project.path.glob("cache/sessions/*"))


def turn(agent, number):
    agent.prompt(f"Find {SECRET} {number}")
    agent.step({"a": f"{number}\n"}, command=f"pytest -k {SECRET}")
    agent.send("Stop", last_assistant_message=f"Found {SECRET}.")


@pytest.mark.parametrize("seed", range(2))
def test_any_history_sums_up_as_it_does_afresh(folder, project, korg, seed):
    rng, agents = random.Random(seed), [Agent(folder, session=name) for name in ("s1", "s2")]
    begun, rows = [], []
    for number in range(30):
        agent = rng.choice(agents)
        who = rng.choice([{}, {}, {"agent_id": "helper"}])
        written = {rng.choice(["a", "b", ".env"]): f"{number}\n" * rng.randint(1, 3)}
        match "prompt" if number < 2 else rng.choice("PPSSBEMTU"):
            case "prompt" | "P":
                agent.prompt(f"Task {number}")
            case "S":
                agent.step(written, command=rng.choice(["make", "pytest"]), **who)
            case "B":
                begun.append((agent, agent.begin(written, **who)))
            case "E" if begun:
                agent, use = begun.pop(rng.randrange(len(begun)))
                agent.post(use)
            case "M":
                at = {"timestamp": f"2026-03-04T05:{rng.randrange(60):02}:00.000Z"}
                reply = transcripts.says(f"m{number}", f"Said {number}", **at)
                reply["message"]["model"] = rng.choice(["claude-sonnet-4-5", "unknown"])
                rows += [transcripts.asks("Old", f"p{number}", **at)] * rng.randint(0, 1) + [reply]
                transcripts.imported(project, transcripts.write(folder.parent / "t.jsonl", rows))
            case "T":
                agent.send("Stop", last_assistant_message=f"Done {number}")
            case "U" if not begun:
                agent.prompt("Soon taken back")
                agent.step({"c": str(number)})
                cached(project)
                korg(*rng.choice([["undo"], ["rewind", "--before", project.ledger.last().seq]]))
        if rng.random() < 0.6:
            limit = rng.choice([1, 3, None])
            assert cached(project, limit) == fresh(project, limit)
    assert cached(project) == cached(project) == fresh(project)


def test_a_run_sums_up_alike_wherever_its_fold_was_saved(folder, project, monkeypatch):
    append, compared = Ledger.append, []

    def append_and_compare(ledger, draft):
        event = append(ledger, draft)
        with monkeypatch.context() as patch:
            patch.setattr(project.ledger, "lock", ledger.lock)
            compared.append(cached(project) == fresh(project))
        return event

    monkeypatch.setattr(Ledger, "append", append_and_compare)
    recorded_campaign(folder)
    assert len(compared) > 20
    assert all(compared)
    with folds.Folds(project) as saved:
        run, anew = saved.session("campaign-1").run, read_session(project, "campaign-1").run
        assert (run, run.charged_steps) == (anew, anew.charged_steps)


def test_only_what_is_new_or_shown_is_read(folder, project, monkeypatch):
    agent, read, events_at = Agent(folder), [], journal.events_at
    agent.prompt()
    old = project.ledger.last().seq
    for number in range(12):
        agent.step({"a": str(number)})
    turn(agent, 0)
    before = cached(project)
    agent.step({"b": "new"})

    def noted(*args):
        events = events_at(*args)
        read.extend(event.seq for event in events)
        return events

    monkeypatch.setattr(journal, "events_at", noted)
    assert last_session(project).steps == 14
    assert summary_at(project, old) == before[1][0]
    assert not set(read) & set(range(old + 1, old + 25))


def test_a_damaged_file_or_one_of_another_korg_is_not_used(folder, project, monkeypatch):
    turn(Agent(folder), 0)
    expected, rng = last_session(project), random.Random(0)
    with monkeypatch.context() as patch:
        patch.setattr(folds, "thaw", pytest.fail)
        for damage in range(12):
            for file in files(project):
                data = bytearray(file.read_bytes())
                at = rng.randrange(len(data))
                file.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] * (damage % 2))
            assert last_session(project) == expected
        patch.setattr(folds, "_code_stamp", lambda: "another")
        assert last_session(project) == expected


def test_thawing_calls_nothing_but_the_folds_own_classes(project):
    with pytest.raises(KeyError):
        freezing.thaw(pickle.dumps(print), freezing.FrozenPrompts(project, {}))


def test_an_edited_ledger_counts_only_up_to_the_edit(folder, project, korg):
    agent = Agent(folder)
    turn(agent, 0)
    turn(agent, 1)
    assert json_of(korg, "sessions")[-1]["steps"] == 2
    head, _, tail = project.ledger.path.read_bytes().rpartition(b"user_prompt")
    project.ledger.path.write_bytes(head + b"user_prompT" + tail)
    assert json_of(korg, "sessions")[-1]["steps"] == 1


def test_no_text_is_kept_and_a_forget_leaves_nothing(folder, project, korg):
    turn(Agent(folder), 0)
    recorded_campaign(folder, task=f"Count {SECRET}")
    assert SECRET in cached(project)[1][0].checks[0].command
    assert files(project)
    assert not any(SECRET.encode() in file.read_bytes() for file in files(project))
    with folds.Folds(project) as reading:
        reading.session("claude-s1")
        korg("forget", "--text", "--yes", input=SECRET)
        reading.session("campaign-1")
    assert files(project) == []
    assert cached(project) == fresh(project)
    assert SECRET not in str(cached(project))


@pytest.mark.parametrize("path", ["a", ".env"])
def test_what_an_unreadable_snapshot_hides_is_not_kept(folder, project, path):
    (folder / ".gitignore").write_text(".env\n")
    (folder / ".env").write_text("A=1\n")
    (agent := Agent(folder)).prompt()
    agent.step({path: "A=2\n"})
    objects = project.store.path / "objects"
    objects.rename(away := objects.with_name("away"))
    objects.mkdir()
    with open_project(folder) as hindered:
        hidden = cached(hindered)
    away.rename(objects)
    assert hidden != cached(project) == fresh(project)


def test_a_cache_that_cannot_be_written_costs_only_time(folder, project):
    turn(Agent(folder), 0)
    (project.path / "cache/sessions").write_text("in the way")
    assert cached(project) == fresh(project)


def test_a_ledger_that_has_grown_is_summed_up_in_the_background(folder, project, monkeypatch):
    turn(Agent(folder), 0)
    assert files(project) == []
    monkeypatch.setattr(upkeep, "_UNFOLDED_BYTES", 100)
    running = set(threading.enumerate())
    upkeep.after_recording(project, Settings())
    for waiting in set(threading.enumerate()) - running:
        waiting.join()
    monkeypatch.setattr(SessionState, "apply", pytest.fail)
    assert cached(project)[1][0].added == 1
    monkeypatch.setattr(upkeep, "detach", pytest.fail)
    upkeep.after_recording(project, Settings())
