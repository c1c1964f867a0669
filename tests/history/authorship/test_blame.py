import random
import shutil
from itertools import count

import pytest

from korg.errors import KorgError
from korg.history.authorship.blaming import blame
from korg.history.forks.lifecycle import create_fork
from korg.history.read.states import changes_of
from korg.history.record.calls import Call
from korg.history.restore.rewind import target_after
from korg.history.storage.erasing import forget
from korg.history.storage.leaks import leak_of_path
from tests.history.recordings import (
    SHELL,
    land_fork,
    redo,
    rewind_paths,
    rewind_to,
    session,
    step,
    undo,
)
from tests.support.folders import git, write
from tests.support.systems import needs_byte_names


def seqs(recorder, path="a", seq=None):
    """A step's seq, or else the origin, which must name no agent."""
    lines = blame(recorder.project, path, seq)
    assert all(line.agent is line.prompt is None for line in lines if line.origin != "step")
    return [line.seq if line.origin == "step" else line.origin for line in lines]


def test_a_line_has_the_prompt_that_its_step_began_under(recorder, folder):
    recorder.prompt("Add one")
    begun = recorder.start(SHELL)
    recorder.prompt("Typed meanwhile")
    write(folder, {"a": "one\n"})
    one = recorder.finish(begun, {}, True, 0)
    recorder.prompt("Add two")
    recorder.call(Call("agent:test@1", "user_prompt", {"prompt": "To a sub-agent"}), {})
    two = step(recorder, {"a": "one\ntwo\n"})
    found = [(x.text, x.seq, x.agent, x.prompt) for x in blame(recorder.project, "a")]
    assert found == [
        ("one", one.seq, SHELL.agent, "Add one"),
        ("two", two.seq, SHELL.agent, "Add two"),
    ]
    assert recorder.ledger.last().seq == two.seq


def test_what_no_step_is_known_to_have_written_is_nobodys(recorder, folder):
    write(folder, {"a": "1\n"})
    step(recorder)
    write(folder, {"a": "1\n2\n"})
    lost = recorder.start(SHELL)
    write(folder, {"a": "1\n2\n3\n"})
    recorder.abandon(lost, "killed")
    first = recorder.start(SHELL)
    write(folder, {"a": "1\n2\n3\n4\n"})
    second = recorder.start(SHELL)
    write(folder, {"a": "1\n2\n3\n4\n5\n"})
    recorder.finish(first, {}, True, 0)
    write(folder, {"a": "1\n2\n3\n4\n5\n6\n"})
    recorder.finish(second, {}, True, 0)
    write(folder, {"a": "1\n2\n3\n4\n5\n6\n7\n"})
    assert seqs(recorder) == ["before", "outside", "gap", *["shared"] * 3, "unrecorded"]


def test_a_step_that_stops_ignoring_a_file_did_not_write_it(recorder, folder):
    git(folder, "init", "-q")
    write(folder, {".gitignore": "a\n", "a": "mine\n"})
    step(recorder, {".gitignore": ""})
    with pytest.raises(KorgError, match="private"):
        seqs(recorder)
    git(folder, "add", "a")
    assert seqs(recorder) == ["before"]


def test_renames_are_followed_and_copies_are_not(recorder, folder):
    made = step(recorder, {"a": "1\n2\n3\n"}).seq
    edited = step(recorder, {"b": "1\n2\n3\n4\n"}, remove=["a"]).seq
    step(recorder, remove=["b"])
    step(recorder, {"c": "1\n2\n3\n4\n"})
    step(recorder, {"d": "1\n2\n3\n4\n"})
    step(recorder, remove=["c"])
    (folder / "d").rename(folder / "e")
    assert seqs(recorder, "e") == [made, made, made, edited]
    step(recorder, {"f": "x\ny\n"})
    copied = step(recorder, {"g": "x\ny\n"}).seq
    unlike = step(recorder, {"h": "x\n5\n6\n"}, remove=["e"]).seq
    assert (seqs(recorder, "g"), seqs(recorder, "h")) == ([copied] * 2, [unlike] * 3)


def test_a_rewind_to_the_same_bytes_returns_them_to_their_first_writer(recorder):
    first = step(recorder, {"a": "1\n"}).seq
    step(recorder, {"a": "2\n"})
    again = step(recorder, {"a": "1\n"}).seq
    rewind_to(recorder, first)
    assert (seqs(recorder), seqs(recorder, seq=again)) == ([first], [again])


def test_lines_are_followed_into_a_fork_and_back_while_its_store_exists(recorder, tmp_path):
    ours = step(recorder, {"a": "1\n"}).seq
    with create_fork(recorder.project, ours, tmp_path / "try") as fork:
        with session(fork.root) as there:
            there.prompt("Try it")
            theirs = step(there, {"a": "1\n2\n"}).seq
        landing = land_fork(recorder, fork).seq
        found = [(line.ledger, line.seq, line.prompt) for line in blame(recorder.project, "a")]
        assert found == [(None, ours, None), (fork.ledger.id, theirs, "Try it")]
        found = [(line.ledger, line.seq) for line in blame(fork, "a")]
        assert found == [(recorder.ledger.id, ours), (None, theirs)]
    shutil.rmtree(fork.path)
    assert seqs(recorder) == [ours, "fork"]
    assert blame(recorder.project, "a")[1].seq == landing


@needs_byte_names
def test_a_long_list_of_changes_and_an_odd_name_are_read(recorder):
    made = step(recorder, {f"{n}\udcff": f"{n}\n" for n in range(25)}).seq
    edited = step(recorder, {"7\udcff": "7\nmore\n"}).seq
    assert seqs(recorder, "7\udcff") == [made, edited]


def test_line_ends_and_odd_bytes_change_no_credit(recorder):
    first = step(recorder, {"a": b"caf\xe9\n\x1b[31m\x0c\rx"}).seq
    second = step(recorder, {"a": b"\xef\xbb\xbfcaf\xe9\r\n\x1b[31m\x0c\rx\r\nend"}).seq
    assert seqs(recorder) == [first, first, second]
    assert blame(recorder.project, "a")[0].text == "caf\ufffd"


def test_behind_a_missing_version_lines_are_unknown(recorder):
    step(recorder, {"a": "1\n"})
    (gone,) = changes_of(recorder.ledger, step(recorder, {"a": "1\n2\n"}))
    step(recorder, {"a": "1\n2\n3\n"})
    last = step(recorder, {"a": "1\n2\n3\n4\n"}).seq
    (recorder.project.store.path / "objects" / gone.after[:2] / gone.after[2:]).unlink()
    assert seqs(recorder) == ["unknown"] * 3 + [last]


def test_a_file_without_lines_to_blame_says_why(recorder, folder):
    (folder / "link").symlink_to("d/a")
    step(
        recorder, {".gitignore": ".env\n*.log\n", ".env": "K=1", "x.log": "", "d/a": "", "z": "\0"}
    )
    reasons = {".env": "private", "x.log": "ignored", "z": "binary", "link": "symlink"}
    for path, reason in (reasons | {"d": "folder", "nope": "no file"}).items():
        with pytest.raises(KorgError, match=reason):
            blame(recorder.project, path)


@pytest.mark.parametrize("seed", [0, 16, 24])
def test_in_any_history_a_line_is_its_first_writers(recorder, folder, seed):
    """Each line is a number that is written once, so its writer is known without any diff."""
    chance, numbers = random.Random(seed), count(12)
    write(folder, {"f0": "".join(f"{n}\n" for n in range(12))})
    writers = dict.fromkeys(map(str, range(12)), "before")
    events = [step(recorder).seq]
    for turn in range(1, 25):
        path = chance.choice(sorted(folder.iterdir()))
        action = chance.choice(["edit"] * 3 + ["hand", "move", "rewind", "redo", "undo", "path"])
        lines, new = path.read_text().split(), str(next(numbers))
        at = chance.randrange(len(lines))
        lines[at : at + chance.randrange(2)] = [new]
        text = "\n".join([*lines, ""])
        try:
            match action:
                case "edit":
                    writers[new] = step(recorder, {path.name: text}).seq
                case "move":
                    writers[new] = step(recorder, {f"f{turn}": text}, remove=[path.name]).seq
                case "hand":
                    path.write_text(text)
                    step(recorder)
                    writers[new] = "outside"
                case "rewind":
                    rewind_to(recorder, chance.choice(events))
                case "redo":
                    redo(recorder)
                case "undo":
                    undo(recorder, [chance.choice(events[-3:])])
                case "path":
                    target = target_after(recorder.ledger, chance.choice(events))
                    rewind_paths(recorder, target, [path.name])
        except KorgError:
            continue
        if not any(folder.iterdir()):
            rewind_to(recorder, events[-1])
        events.append(recorder.ledger.last().seq)
        for file in folder.iterdir():
            expected = [writers[line] for line in file.read_text().split()]
            assert seqs(recorder, file.name) == expected, (turn, action)


def test_after_a_forget_only_the_lines_behind_it_are_unknown(recorder):
    step(recorder, {"a": "1\n"})
    leaked = step(recorder, {"a": "1\nsecret\n"}).seq
    step(recorder, {"a": "1\n2\n"})
    last = step(recorder, {"a": "1\n2\n3\n"}).seq
    forget(recorder.project, leak_of_path(recorder.project, "a", leaked))
    with session(recorder.project.root) as afresh:
        assert seqs(afresh) == ["unknown", "unknown", last]
        with pytest.raises(KorgError, match="korg forget"):
            seqs(afresh, seq=leaked)
