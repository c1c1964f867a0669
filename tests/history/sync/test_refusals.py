"""A pull refuses a history that does not check out, and keeps what it had."""

import shutil
from dataclasses import asdict, replace

import pytest

from korg.history.record.calls import EventContext
from korg.history.sync import incoming, push, trees
from korg.history.sync import remote as remotes
from korg.history.sync.trees import Needs
from korg.ledger.events import Draft
from korg.ledger.keys import SigningKey, accepted_path, key_path
from korg.workspace.objects.formats import FILE, FOLDER, LINK, encode_tree
from korg.workspace.objects.store import Store
from korg.workspace.trees.meta import Meta, write_meta
from tests.support.folders import contents, git
from tests.support.histories import record_raw
from tests.support.machines import Machine


@pytest.fixture
def refused(ann, bob, tmp_path):
    """Bob has pulled Ann's first push. Checks that his next pull changes nothing of his."""
    ann.edit({"app.py": "two\n"})
    ann.ref = ann.push().ref
    assert bob.pull()[0].state == "new"

    def check(why):
        before = contents(tmp_path, skip=("sync", "cache"))
        (result,) = bob.pull()
        assert result.state == "refused"
        assert why in result.problem
        assert contents(tmp_path, skip=("sync", "cache")) == before

    return check


def push_altered(ann, monkeypatch, stream, change):
    """A push whose manifest is rightly signed, over a stream that is wrong."""
    write_parcel = push.write_parcel

    def altering(store, parent, manifest, streams, key):
        streams[stream].write_bytes(change(streams[stream].read_bytes()))
        return write_parcel(store, parent, manifest, streams, key)

    monkeypatch.setattr(push, "write_parcel", altering)
    ann.push()


def flipped(data):
    return data[:40] + bytes([data[40] ^ 1]) + data[41:]


@pytest.mark.parametrize(
    ("stream", "change", "why"),
    [
        ("ledger", lambda data: data.replace(b"write_file", b"wrote_file"), "not valid"),
        ("ledger", lambda data: b"".join(data.splitlines(True)[:-1]), "not valid"),
        ("pack", flipped, "index-pack failed"),
        ("pack", lambda data: b"", "is missing"),
        ("blobs", flipped, "lacks a blob"),
        ("blobs", lambda data: b"99999999999999\n", "cannot be read"),
    ],
)
def test_a_wrong_stream(ann, refused, monkeypatch, stream, change, why):
    ann.edit({"app.py": "three\n"})
    ann.say("long " * 1000)
    push_altered(ann, monkeypatch, stream, change)
    refused(why)


def test_a_missing_file_version(ann, refused, monkeypatch):
    ann.edit({"app.py": "three\n"})
    needs_of = push.needs_of
    monkeypatch.setattr(push, "needs_of", lambda *a: replace(needs_of(*a), files={}))
    ann.push()
    refused("lacks a version of app.py")


def test_a_snapshot_that_does_not_decode(ann, refused, monkeypatch):
    with ann.recording() as recorder:
        recorder.ledger.append(Draft("Gap", {"after": asdict(recorder.observe()) | {"tree": 7}}))
    monkeypatch.setattr(push, "needs_of", lambda *_: Needs())
    ann.push()
    refused("The snapshot of event 5 cannot be read")


def test_files_edited_on_the_remote(ann, refused, remote):
    ann.edit({"app.py": "three\n"})
    ann.push()
    store, tree = Store(remote), git(remote, "rev-parse", f"{ann.ref}^{{tree}}").strip()
    for path, change, why in (
        ("000002/ledger.0000", flipped, "not the one that was signed"),
        ("000002/contents.0000", lambda d: d.replace(b"sent", b"withheld"), "not the one"),
        ("000002/manifest.json", lambda d: d.replace(b'"app"', b'"ape"'), "wrong signature"),
        ("000002/manifest.json", lambda d: b"[" * 5000, "cannot be read"),
        ("000002/manifest.json", lambda d: b'{"korg_sync": 3}', "newer korg"),
    ):
        blob = store.write_blob(change(store.read_file(tree, path)))
        commit = git(remote, "commit-tree", "-m", "x", store.edited(tree, {path: (FILE, blob)}))
        git(remote, "update-ref", ann.ref, commit.strip())
        refused(why)


def test_a_ref_that_was_set_back_or_rewritten(ann, bob, refused, remote, tmp_path, korg):
    twin = Machine(tmp_path / "ann", remote, korg)
    twin.home = shutil.copytree(ann.home, tmp_path / "twin")
    ann.edit({"app.py": "three\n"})
    ann.push(), bob.pull()
    git(remote, "update-ref", ann.ref, f"{ann.ref}^")
    refused("ends before event 6")
    twin.edit({"app.py": "other\n"})
    twin.push()
    refused("has rewritten event 6")


def test_another_key(ann, bob, refused):
    assert "--pubkey" in bob.pull("0" * 64)[0].problem
    accepted_path(ann.home).mkdir()
    (accepted_path(ann.home) / SigningKey.load(key_path(ann.home)).public).touch()
    key_path(ann.home).unlink()
    ann.push()
    refused("another key")


def test_input_past_a_limit(ann, refused, monkeypatch):
    ann.edit({"deep/er/large.txt": "x" * 5000})
    ann.push()
    for module, name, value, why in (
        (remotes, "LARGEST_PART", 100, "a file of more than"),
        (incoming, "LARGEST_OBJECT", 4000, "an object of more than"),
        (incoming, "_SPARE_BYTES", 1 << 60, "free space"),
        (trees, "MOST_PATHS", 3, "more than 3 paths"),
        (trees, "DEEPEST", 1, "1 levels"),
    ):
        with monkeypatch.context() as patched:
            patched.setattr(module, name, value)
            refused(why)


def test_trees_that_could_write_elsewhere(ann, refused, monkeypatch, remote, tmp_path):
    """Each is signed by the right key, and sent by a korg that checks nothing."""
    first = git(remote, "rev-parse", ann.ref).strip()
    names = ["..", ".git", ".GIT", ".git.", "GIT~1", ".g\u200cit", ".git::$INDEX_ALLOCATION"]
    names += [f"{tmp_path}/outside", "a\\..\\..\\b"]
    cases = [([(name, FOLDER)], ()) for name in names]
    cases += [([("a", LINK), (name, FOLDER)], ()) for name in ("a", "A")]
    cases += [([("a", LINK)], [path]) for path in ("a/b", "../b", "/b", ".Git/hooks")]
    home = ann.home
    for number, (entries, folders) in enumerate(cases):
        ann.home = shutil.copytree(home, tmp_path / "sync" / str(number))
        with ann.recording() as recorder:
            now, store = recorder.observe(), recorder.project.store
            with store.batch() as batch:
                blob = batch.add("blob", str(tmp_path).encode())
                inner = batch.add("tree", encode_tree({"config": (FILE, blob)}))
                rows = [{n: (mode, inner if mode == FOLDER else blob)} for n, mode in entries]
                tree = batch.add("tree", b"".join(map(encode_tree, rows)))
                meta = write_meta(batch, Meta(empty_folders=frozenset(folders)))
            record_raw(
                recorder,
                "Gap",
                {"after": asdict(replace(now, tree=tree, meta=meta))},
                EventContext(),
            )
        files = [blob, *(entry.oid for entry in store.read_tree(meta).values())]
        needs = Needs(dict.fromkeys([tree, inner, meta], ""), dict.fromkeys(files, ""))
        monkeypatch.setattr(push, "needs_of", lambda *_, needs=needs: needs)
        ann.push()
        refused("not a safe tree" if number in (0, 1, 7, 9) else "In a snapshot of event")
        git(remote, "update-ref", ann.ref, first)
