"""What may pass between a leader and a worker: packs, trees, messages and settings."""

import itertools
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.history.events import Usage
from korg.ledger.clock import Tick
from korg.policy import Rules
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
from korg.workspace.content import Content
from korg.workspace.ignore import Include
from korg.workspace.objects.formats import EMPTY_TREE, FILE, FOLDER, LINK, encode_tree, object_id
from korg.workspace.objects.store import Store
from korg.workspace.worktrees import Worktrees

BLOB = object_id("blob", b"x")


@pytest.fixture
def stores(tmp_path):
    return (Store.create(tmp_path / f"store{n}") for n in itertools.count())


def tree_of(store, files):
    entries = {path: (FILE, store.write_blob(data)) for path, data in files.items()}
    return store.edited(EMPTY_TREE, entries)


def parcel_of(*trees, blob=b"x"):
    """The last tree is the top."""
    objects = [(False, blob), *((True, tree) for tree in trees)]
    plain = b"".join(struct.pack(">?Q", is_tree, len(data)) + data for is_tree, data in objects)
    return TreePack(object_id("tree", trees[-1]), zlib.compress(plain))


def no_more():
    return b""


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
        receiver.unpack(sender.pack(tree := tree_of(source, files)), sender.next_part)
        assert {path: target.read_file(tree, path) for path in target.paths(tree)} == files
        assert receiver.pack(tree).pack == sender.pack(tree).pack == b""
        ends.reverse()


@pytest.mark.parametrize("block", [os.urandom, bytes], ids=["noise", "zeros"])
def test_a_large_file_is_never_in_memory_whole(stores, block):
    source, target, size = next(stores), next(stores), 64 << 20
    with source.batch() as batch:
        oid = batch.add_file(Content(size, lambda: (block(1 << 20) for _ in range(size >> 20))))
    tree, sender = source.edited(EMPTY_TREE, {"large": (FILE, oid)}), TreeExchange(source)
    tracemalloc.start()
    try:
        TreeExchange(target).unpack(sender.pack(tree), sender.next_part)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 2
    assert target.check(oid) == ("blob", size)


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
        (TreePack(EMPTY_TREE, zlib.compress(b"half")), "damaged"),
        (TreePack(EMPTY_TREE, zlib.compress(struct.pack(">?Q", False, 2) + b"x")), "damaged"),
        (TreePack(EMPTY_TREE, parcel_of(b"").pack[:-1]), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_parcel_is_refused_and_stores_nothing(stores, monkeypatch, parcel, why):
    monkeypatch.setattr(exchange, "MAX_PATHS", 1000)
    store = next(stores)
    nearly_full = shutil.disk_usage(store.path)._replace(free=3 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    store.write_blob(b"private")
    before = store.inventory()
    with pytest.raises(BadPack, match=why):
        TreeExchange(store).unpack(parcel, no_more)
    assert store.inventory() == before


def test_a_pack_with_any_byte_changed_is_refused_or_still_right(stores):
    store, (tree, pack) = next(stores), parcel_of(encode_tree({"a": (FILE, BLOB)}))
    refused = 0
    for at, flip in itertools.product(range(len(pack)), (1, 0x40, 0x80)):
        changed = pack[:at] + bytes([pack[at] ^ flip]) + pack[at + 1 :]
        try:
            TreeExchange(store).unpack(TreePack(tree, changed), no_more)
        except BadPack:
            refused += 1
        else:
            assert store.read_file(tree, "a") == b"x"
    assert refused > 2 * len(pack)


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
    base = BaseTree(store, tree, Include([".env"]), Rules(Policy()))
    mirror = RemoteFolder(Worktrees(tmp_path / "site", store).add("w", tree, folder), base)
    near, far = TreeExchange(store), TreeExchange(remote)
    far.unpack(near.pack(base.tree), near.next_part)
    assert mirror.outgoing() == (base.tree, b"")
    assert remote.read_file(base.tree, ".env") == b""
    theirs = theirs | {"a": b"2"}
    assert mirror.take(far.pack(tree_of(remote, theirs)), far.next_part) == touched
    kept = tree if touched else tree_of(store, theirs | {".env": b"secret"})
    assert mirror.folder.snapshot().tree == kept
    assert mirror.outgoing() == ((base.tree, b"") if touched else None)


@pytest.mark.parametrize(
    ("change", "touched"),
    [
        ({"new/__init__.py": b""}, []),
        ({"Vault/__init__.py": b"overwritten"}, ["Vault/__init__.py"]),
    ],
)
def test_a_worker_gets_the_files_under_deny_read_empty(stores, tmp_path, folder, change, touched):
    store, remote = next(stores), next(stores)
    denied = {"Vault/__init__.py": b"first", "deep/a.pem": b"second", "full": b"third"}
    files = denied | {"a": b"1", "open.pem": b"2"}
    policy = Policy(deny_read=("vault/", "*.pem", "!open.pem", str(folder / "full")))
    base = BaseTree(store, tree := tree_of(store, files), Include([]), Rules(policy, folder))
    mirror = RemoteFolder(Worktrees(tmp_path / "site", store).add("w", tree, folder), base)
    near, far = TreeExchange(store), TreeExchange(remote)
    far.unpack(near.pack(base.tree), near.next_part)
    (mirror.folder.root / "later.pem").write_bytes(b"fourth")
    far.unpack(start := mirror.outgoing(), mirror.next_part)
    theirs = {path: remote.read_file(start.tree, path) for path in remote.paths(start.tree)}
    assert theirs == files | dict.fromkeys([*denied, "later.pem"], b"")
    assert not any(remote.reader().has(object_id("blob", data)) for data in denied.values())
    assert mirror.take(far.pack(tree_of(remote, theirs | change)), far.next_part) == touched
    kept = files | {"later.pem": b"fourth"} | ({} if touched else change)
    assert mirror.folder.snapshot().tree == tree_of(store, kept)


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
