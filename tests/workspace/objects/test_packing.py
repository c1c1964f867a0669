import random
import shutil
import subprocess

import pytest

from korg.errors import Refusal
from korg.workspace.objects.batch import no_writers
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.formats import EMPTY_TREE, FILE
from korg.workspace.objects.packing import erase_objects, repacking
from korg.workspace.objects.store import Store


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store.git")


def pack_in_order(store, oids):
    with repacking(store) as work:
        assert work.copy(oids) == {}
        with no_writers(store.path):
            work.publish()
            work.remove(work.found)


def mutated(rng, data):
    for _ in range(rng.randrange(1, 5)):
        at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([b"", b"\n", rng.randbytes(rng.randrange(300)), data[source:][:200]])
        data = data[:at] + new + data[at + rng.choice([0, 1, 90]) :]
    return data


def test_any_versions_read_back_from_deltas_and_git_accepts_the_pack(store):
    rng, versions = random.Random(1), [b""]
    starts = b"a" * 900, b"same line\n" * 99, b"\0" * 500, rng.randbytes(3000), b"x"
    for data in (*starts, rng.randbytes(200_000)):
        versions += [data := mutated(rng, data) for _ in range(60 if len(data) < 9999 else 8)]
    with store.batch() as batch:
        stored = {batch.add("blob", data): data for data in versions}
    pack_in_order(store, list(stored))
    (pack,) = store.path.glob("objects/pack/*.pack")
    assert pack.stat().st_size < sum(map(len, stored.values())) / 5
    assert {oid: Store(store.path).read_blob(oid) for oid in stored} == stored
    if shutil.which("git"):
        subprocess.run(["git", "--git-dir", store.path, "verify-pack", pack], check=True)


def test_an_object_that_a_tree_names_and_a_delta_builds_on_can_be_left_out(store):
    # Random bytes do not compress, so they stand in the pack as they are.
    rng = random.Random(2)
    common, secret = rng.randbytes(4000), rng.randbytes(200)
    leaked, clean = store.write_blob(common + secret), store.write_blob(common)
    tree = store.edited(EMPTY_TREE, {"a": (FILE, leaked), "b": (FILE, clean)})
    pack_in_order(store, [leaked, clean, tree])

    def on_disk():
        return b"".join(path.read_bytes() for path in store.path.rglob("*") if path.is_file())

    assert secret in on_disk()
    erase_objects(store, {leaked})
    assert secret not in on_disk()
    fresh = Store(store.path)
    assert fresh.read_file(tree, "b") == common
    with pytest.raises(BadObject, match="missing"):
        fresh.read_file(tree, "a")


def test_a_pack_made_before_an_erasure_is_not_published(store):
    leaked = store.write_blob(b"secret")
    with repacking(store) as slow:
        slow.copy([leaked])
        erase_objects(store, {leaked})
        with pytest.raises(Refusal, match="meanwhile"), no_writers(store.path):
            slow.publish()
    assert store.inventory() == set()


def test_packing_to_the_same_bytes_keeps_the_pack(store):
    oid = store.write_blob(b"one")
    pack_in_order(store, [oid])
    pack_in_order(store, [oid])
    assert Store(store.path).read_blob(oid) == b"one"
