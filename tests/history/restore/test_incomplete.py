"""A forgotten version stands in the way of nothing that can do without it."""

import pytest

from korg.errors import Refusal
from korg.history.restore.rewind import target_after
from korg.history.storage.erasing import forget
from korg.history.storage.leaks import leak_of_path
from tests.history.recordings import rewind_paths, step, undo


def test_other_files_are_still_compared_restored_and_undone(recorder, folder, korg):
    first = step(recorder, {"key": "secret\n", "a": "1\n", "b": "1\n"}).seq
    edit = step(recorder, {"a": "2\n"}).seq
    cleaned = step(recorder, {"key": "clean\n", "b": "2\n"}).seq
    forget(recorder.project, leak_of_path(recorder.project, "key", first))
    target = target_after(recorder.ledger, first)

    assert "forgotten" in korg("diff", first, "--stat").stdout
    with pytest.raises(Refusal, match="erased a version of key"):
        rewind_paths(recorder, target, ["."])
    with pytest.raises(Refusal, match="erased a version of key"):
        undo(recorder, [cleaned])
    rewind_paths(recorder, target, ["b"])
    undo(recorder, [edit])
    assert [(folder / name).read_text() for name in ("a", "b", "key")] == ["1\n", "1\n", "clean\n"]
