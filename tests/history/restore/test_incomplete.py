"""A forgotten version stands in the way of nothing that can do without it."""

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
    for restore in (["undo", cleaned], ["rewind", "--seq", first, "."]):
        assert korg(*restore, "--dry-run", code=1).stdout.startswith("Cannot restore key: ")
    rewind_paths(recorder, target, ["b"])
    undo(recorder, [edit])
    assert [(folder / name).read_text() for name in ("a", "b", "key")] == ["1\n", "1\n", "clean\n"]


def test_a_rewind_checkpoint_fork_and_redo_do_without_it(recorder, folder, korg):
    first = step(recorder, {"key": "secret\n", ".gitignore": "one\n", "a": "1\n"}).seq
    step(recorder, {"key": "clean\n", ".gitignore": "two\n", "a": "2\n"})
    for path in ("key", ".gitignore"):
        forget(recorder.project, leak_of_path(recorder.project, path, first))

    korg("checkpoints", "create", "then", "--seq", first)
    said = korg("checkpoints", "restore", "then", code=1).stdout
    assert said.startswith("Cannot restore .gitignore, key: ")
    assert "✓" not in said
    assert [(folder / name).read_text() for name in ("a", "key")] == ["1\n", "clean\n"]
    korg("redo")
    assert (folder / "a").read_text() == "2\n"
    assert "key" in korg("fork", "../fork", "--seq", first, code=1).stderr
    assert [path.name for path in (folder.parent / "fork").iterdir()] == ["a"]
