"""Another process rewrites, removes and replaces paths while korg scans them."""

import os
from dataclasses import asdict
from itertools import count, takewhile

import korg
from tests.faults.scale import scaled
from tests.faults.scenes import AGENT, check_store, files_to_store, remove, stored_files
from tests.faults.victims import Victim
from tests.history.recordings import session
from tests.support.folders import write

OUTSIDE = b"a link leads here, out of the project"
NAMES = ("a", "b", "c")


def replace_by(kind, path, number, outside):
    spare = outside.with_name("spare")
    if kind == "file":
        spare.write_text(f"{path.name} {number}\n" * 50 + "end")
    remove(path)
    if kind == "file":
        spare.rename(path)
    elif kind == "folder":
        path.mkdir()
        for name in NAMES:
            replace_by("file", path / name, number, outside)
    elif kind == "link":
        path.symlink_to(outside)
    elif kind == "pipe":
        os.mkfifo(path)


def churn(root, outside, stop, dice):
    for number in takewhile(lambda _: not stop.exists(), count()):
        path = root / dice.choice(NAMES)
        if path.is_dir() and not path.is_symlink() and dice.random() < 0.3:
            path /= dice.choice(NAMES)
        kind = dice.choice(["file", "folder", "folder", "link", "link", "pipe", "nothing"])
        replace_by(kind, path, number, outside)
    return 0


def test_paths_may_change_vanish_or_change_type_during_a_scan(scene, dice, tally):
    outside, stop = scene.place / "outside", scene.place / "stop"
    write(outside, dict.fromkeys(NAMES, OUTSIDE))
    steady = files_to_store(scene.folder)
    (root := scene.folder / "churn").mkdir()
    meddler = Victim(lambda _: churn(root, outside, stop, dice)).start()
    try:
        with korg.open_project(scene.folder) as project, project.session(AGENT) as agent:
            seqs = [agent.prompt("Look.") for _ in range(scaled(60, 1500))]
            stop.touch()
            os.waitid(os.P_PID, meddler.pid, os.WEXITED | os.WNOWAIT)
            last = agent.prompt("Look at the folder at rest.")
    finally:
        stop.touch()
        assert meddler.outcome().code == 0
    events = scene.events()
    assert stored_files(scene.folder, events[last]["after"]) == files_to_store(scene.folder)
    snapshots = {events[seq]["after"]["tree"]: events[seq]["after"] for seq in seqs}
    assert len(snapshots) > 1
    for snapshot in snapshots.values():
        files = stored_files(scene.folder, snapshot)
        assert steady.items() <= files.items()
        for path in files.keys() - steady.keys():
            whole = files[path].startswith(path[-1].encode()) and files[path].endswith(b"end")
            assert whole or files[path] == bytes(outside), (path, files[path])
    check_store(scene.folder)
    tally(f"{len(seqs)} scans saw {len(snapshots)} different trees")


def test_a_folder_that_turns_into_a_link_does_not_lead_outside(scene):
    outside, inner = scene.place / "outside", scene.folder / "src/inner"
    write(outside, dict.fromkeys(NAMES, OUTSIDE))
    write(inner, dict.fromkeys(NAMES, "inside"))

    def swap(done, _):
        if done == 1:
            replace_by("link", inner, 0, outside)

    with session(scene.folder, swap) as recorder:
        snapshot = asdict(recorder.observe())
    assert inner.is_symlink()
    assert OUTSIDE not in stored_files(scene.folder, snapshot).values()
