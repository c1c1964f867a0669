"""Small objects are read from packs as libgit2 reads them."""

import random

import pygit2

from korg.workspace.objects.formats import PackWriter, delta, object_id
from korg.workspace.objects.unpacking import PackIndexes


def test_whole_objects_and_deltas_are_read_and_damage_is_never_passed_on(tmp_path):
    rng, versions = random.Random(0), {}
    lines = [rng.randbytes(40).hex().encode() + b"\n" for _ in range(1500)]
    (tmp_path / "pack").mkdir()
    indexes = PackIndexes(str(tmp_path / "pack"))
    assert indexes.find("0" * 40) is None
    with open(tmp_path / "new", "w+b") as file:
        writer, base = PackWriter(file), b""
        for number in range(20):
            lines[rng.randrange(len(lines))] = b"changed %d\n" % number
            oid = object_id("blob", data := b"".join(lines))
            if number % 7:
                writer.add_delta(oid, delta(base, data))
            else:
                writer.add(oid, "blob", data)
            versions[oid] = base = data
        name, index = writer.finish()
    pack = (tmp_path / "new").rename(tmp_path / f"pack/{name}.pack")
    pack.with_suffix(".idx").write_bytes(index)
    libgit2 = pygit2.OdbBackendPack(str(tmp_path))
    for oid, data in versions.items():
        assert indexes.read_small(oid) == ("blob", data) == ("blob", libgit2.read(oid)[1])
    assert indexes.read_small("0" * 40) is None
    for file in (pack, pack.with_suffix(".idx")):
        sound = file.read_bytes()
        for _ in range(40):
            at = rng.randrange(len(sound))
            file.write_bytes(sound[:at] + rng.randbytes(2) + sound[at + 2 :] * rng.randint(0, 1))
            assert PackIndexes(str(pack.parent)).read_small(oid) in (None, ("blob", data))
        file.write_bytes(sound)
