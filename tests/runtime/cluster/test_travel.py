"""What may pass between a leader and a worker: packs, trees, messages and settings."""

import hashlib
import io
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.history.events import Usage
from korg.ledger.clock import Tick
from korg.runtime.cluster import exchange
from korg.runtime.cluster.channel import decode, encode
from korg.runtime.cluster.credentials import for_travel, with_own_keys
from korg.runtime.cluster.exchange import BadPack, TreeExchange, TreePack
from korg.runtime.cluster.mirror import BaseTree, RemoteFolder
from korg.runtime.protocol.messages import Failure
from korg.runtime.protocol.session import Outcome
from korg.runtime.providers.base import Reply, ToolCall
from korg.settings import Endpoint, RotatorCandidate, Settings
from korg.settings.schema import Policy, RotatorSettings
from korg.workspace.ignore import Include
from korg.workspace.objects.formats import (
    EMPTY_TREE,
    FILE,
    FOLDER,
    LINK,
    PackWriter,
    encode_tree,
    object_id,
)
from korg.workspace.objects.store import Store
from korg.workspace.worktrees import Worktrees
from tests.support.folders import git

BLOB = object_id("blob", b"x")


@pytest.fixture
def stores(tmp_path):
    return (Store.create(tmp_path / f"store{n}") for n in itertools.count())


def tree_of(store, files):
    entries = {path: (FILE, store.write_blob(data)) for path, data in files.items()}
    return store.edited(EMPTY_TREE, entries)


def parcel_of(*trees, blob=b"x"):
    """The last tree is the top."""
    writer = PackWriter(io.BytesIO())
    for kind, data in [("blob", blob), *(("tree", tree) for tree in trees)]:
        writer.add(object_id(kind, data), kind, data)
    writer.finish()
    return TreePack(object_id("tree", trees[-1]), writer.file.getvalue())


def doubling(levels):
    trees = [encode_tree({"f": (FILE, BLOB)})]
    for _ in range(levels):
        trees.append(encode_tree(dict.fromkeys("ab", (FOLDER, object_id("tree", trees[-1])))))
    return trees


FILES = st.dictionaries(st.sampled_from(["a", "b/c", "b/d/e", "\udcff"]), st.binary(max_size=300))


@settings(max_examples=15)
@given(turns=st.lists(FILES, max_size=4))
def test_trees_pass_back_and_forth_and_nothing_travels_twice(stores, turns):
    ends = [(store, TreeExchange(store)) for store in itertools.islice(stores, 2)]
    for files in turns:
        (source, sender), (target, receiver) = ends
        receiver.unpack(sender.pack(tree := tree_of(source, files)))
        assert {path: target.read_file(tree, path) for path in target.paths(tree)} == files
        assert receiver.pack(tree).pack == sender.pack(tree).pack == b""
        ends.reverse()


def test_git_reads_the_pack(stores, repo):
    store, large = next(stores), os.urandom(100_000)
    parcel = TreeExchange(store).pack(tree_of(store, {"a/b": large, "c": b""}))
    subprocess.run(["git", "unpack-objects", "--strict"], input=parcel.pack, cwd=repo, check=True)
    assert git(repo, "ls-tree", "-r", "--name-only", parcel.tree).split() == ["a/b", "c"]
    TreeExchange(other := next(stores)).unpack(parcel)
    assert other.read_file(parcel.tree, "a/b") == large


@pytest.mark.parametrize(
    ("parcel", "why"),
    [
        *(
            (parcel_of(encode_tree({name: (FILE, BLOB)})), "not safe")
            for name in ("..", "a/../../b", "/etc", ".git", ".GIT", "n" * 256)
        ),
        (parcel_of(encode_tree({"a": ("160000", BLOB)})), "not safe"),
        (parcel_of(encode_tree({"a": (LINK, BLOB)}) + encode_tree({"a": (FILE, BLOB)})), "safe"),
        (parcel_of(encode_tree({"b": (FILE, BLOB)}) + encode_tree({"a": (FILE, BLOB)})), "order"),
        (parcel_of(encode_tree({"a": (FOLDER, BLOB)})), "lacks the tree"),
        (parcel_of(encode_tree({"a": (FILE, object_id("blob", b"private"))})), "lacks the blob"),
        (parcel_of(encode_tree({"a": (LINK, object_id("blob", b"\0"))}), blob=b"\0"), "target"),
        (parcel_of(*doubling(60)), "too large"),
        (parcel_of(encode_tree({"a": (FILE, BLOB)}), blob=bytes(2 << 20)), "too large"),
        (TreePack("../x", b""), "lacks"),
        (TreePack(EMPTY_TREE, b"PACK"), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_parcel_is_refused_and_stores_nothing(stores, monkeypatch, parcel, why):
    monkeypatch.setattr(exchange, "MAX_PATHS", 1000)
    monkeypatch.setattr(exchange, "MAX_BYTES", 1 << 20)
    store = next(stores)
    store.write_blob(b"private")
    before = store.inventory()
    with pytest.raises(BadPack, match=why):
        TreeExchange(store).unpack(parcel)
    assert store.inventory() == before


def test_a_pack_with_any_byte_changed_is_refused_or_still_right(stores):
    store, (tree, pack) = next(stores), parcel_of(encode_tree({"a": (FILE, BLOB)}))
    refused = 0
    for at, flip in itertools.product(range(len(pack) - 20), (1, 0x40, 0x80)):
        body = pack[:at] + bytes([pack[at] ^ flip]) + pack[at + 1 : -20]
        with pytest.raises(BadPack):
            TreeExchange(store).unpack(TreePack(tree, body + pack[-20:]))
        try:
            TreeExchange(store).unpack(TreePack(tree, body + hashlib.sha1(body).digest()))
        except BadPack:
            refused += 1
        else:
            assert store.read_file(tree, "a") == b"x"
    assert refused > 150


@pytest.mark.parametrize(
    ("theirs", "touched"),
    [
        ({".env": b""}, []),
        ({".env": b"", "new/__init__.py": b""}, []),
        ({}, [".env"]),
        ({".env": b"overwritten"}, [".env"]),
        ({".env/inside": b"x"}, [".env"]),
        ({"moved": b""}, [".env"]),
        ({".env": b"", "copy/.env": b""}, [".env"]),
        ({".env": b"", ".env.old": b""}, [".env"]),
    ],
)
def test_a_worker_can_neither_see_nor_change_a_private_file(
    stores, tmp_path, folder, theirs, touched
):
    store, remote = next(stores), next(stores)
    tree = tree_of(store, {"a": b"1", ".env": b"secret"})
    base = BaseTree(store, tree, Include([".env"]))
    mirror = RemoteFolder(Worktrees(tmp_path / "site", store).add("w", tree, folder), base)
    (far := TreeExchange(remote)).unpack(base.packed)
    assert mirror.outgoing() == (base.tree, b"")
    assert remote.read_file(base.tree, ".env") == b""
    theirs = theirs | {"a": b"2"}
    assert mirror.take(far.pack(tree_of(remote, theirs))) == touched
    kept = tree if touched else tree_of(store, theirs | {".env": b"secret"})
    assert mirror.folder.snapshot().tree == kept
    assert mirror.outgoing() == ((base.tree, b"") if touched else None)


@pytest.mark.parametrize(
    "message",
    [
        Reply("a\n\udcff", (ToolCall("1", "run", {"n": 2**70}),), "m", Usage(output=3)),
        Failure("refused", "No.", None),
        Outcome(True, {"output": "é\0"}),
    ],
)
def test_a_message_arrives_as_it_was_sent(message):
    sent = message, Tick(5, 1), TreePack(EMPTY_TREE, b"\n\xff")
    assert decode(encode(*sent)) == sent


@pytest.mark.parametrize(
    "data", [b"\x80\x04K\x01.", b'["Ticket",{},[0,0],null]', b'["Heartbeat",{},[0,-1],null]']
)
def test_what_is_no_message_is_refused(data):
    with pytest.raises(ValueError, match=r"decode|Ticket|>= 0"):
        decode(data)


def test_settings_travel_without_secrets_and_a_key_stays_with_its_address():
    candidate = RotatorCandidate("grok", model="m", base_url="https://c.test", api_key="secret")
    leaders = Settings(
        openai=Endpoint("https://me:secret@a.test/v1?key=secret", "secret"),
        anthropic=Endpoint(None, "secret"),
        ollama=Endpoint("http://leader.test"),
        rotator=RotatorSettings((candidate,)),
        policy=Policy(deny_read=("/project/vault",)),
    )
    sent = for_travel(leaders, Path("/project"))
    assert "secret" not in repr(sent)
    assert sent.policy.deny_read == ("/vault",)
    own = Settings(
        openai=Endpoint(None, "for the vendor"),
        anthropic=Endpoint(None, "own"),
        ollama=Endpoint("http://worker.test"),
        rotator=leaders.rotator,
    )
    used = with_own_keys(sent, own)
    assert used.openai == Endpoint("https://a.test/v1", None)
    assert (used.anthropic, used.ollama, used.rotator) == (own.anthropic, own.ollama, own.rotator)


def test_an_address_is_checked_before_anything_is_recorded(korg, home):
    assert "tls://scheduler:8786" in korg("--goal", "Fix it", "--cluster", "x y", code=2).stderr
    assert not list(home.rglob("ledger.jsonl"))


def test_without_dask_only_the_cluster_is_refused(folder):
    script = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "import korg.runtime.campaign.rounds, korg.cli.main; korg.cli.main.main()"
    )
    command = [sys.executable, "-c", script, "--goal", "Fix it", "--cluster", "local"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install '.[cluster]'" in done.stderr
