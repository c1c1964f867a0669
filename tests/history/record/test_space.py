"""Below the floor, at the cap or past the scan budget, events go on and snapshots stop."""

import json
import os
import random
import subprocess
import sys
from types import SimpleNamespace

import pytest

from korg.errors import Refusal
from korg.history.events import FilesChanged
from korg.history.forks.lifecycle import create_fork
from korg.history.project.projects import store_paths
from korg.history.proof.minting import certify
from korg.history.read.states import pause_at
from korg.history.record.space import due_warning
from korg.history.restore.checkpoints import create_checkpoint
from korg.history.restore.rewind import target_after, target_before
from korg.home import user_config_dir
from korg.ledger.events import GAP
from korg.settings import StoreSettings, load_settings
from tests.history.recordings import SHELL, changed, rewind, rewind_to, step
from tests.support.folders import write
from tests.support.hooking import Agent, entries

HIGH_FLOOR = "[store]\nmin_free_mb = 1000000000\n"


def limit(text):
    write(user_config_dir(), {"korg.toml": text})


def noise(folder, name, mb):
    (folder / name).write_bytes(random.Random(name).randbytes(mb << 20))


def test_a_projects_file_cannot_stop_snapshots_or_drop_history(folder):
    table = "[store]\nwarn_mb = 5\nmax_mb = 1\nmin_free_mb = 99999999\nkeep_days = 1\n"
    write(folder, {"korg.toml": table + "[snapshot]\nmax_scan_seconds = 0.001\n"})
    settings = load_settings(folder)
    assert settings.store == StoreSettings(warn_mb=5)
    assert settings.snapshot.max_scan_seconds is None
    assert "`keep_days`" in settings.notices[0]


def test_steps_below_the_floor_share_one_gap_and_cannot_be_rewound_to(recorder, folder, capsys):
    good = step(recorder, {"a": "1"})
    limit(HIGH_FLOOR)
    blind = [step(recorder, {"a": text}) for text in "23"]
    ledger = recorder.ledger
    (gap,) = ledger.find(type=GAP)
    assert capsys.readouterr().err.count("Snapshots have stopped") == 1
    assert all("no_snapshot" in e.body and "changes" not in e.body for e in blind)
    for target in (target_after, target_before):
        with pytest.raises(Refusal, match="MiB free"):
            target(ledger, blind[1].seq)
    certificate = certify(recorder.project, [recorder.session])
    assert [g["seq"] for g in certificate["attestation"]["not_captured"]["gaps"]] == [gap.seq]

    back = rewind_to(recorder, good.seq)
    assert (folder / "a").read_text() == "1"
    rewind(recorder, target_before(ledger, back.seq))
    assert (folder / "a").read_text() == "3"


def test_what_changed_in_a_pause_is_credited_to_nobody(recorder):
    step(recorder, {"a": "1"})
    spanning = recorder.start(SHELL)
    limit(HIGH_FLOOR)
    step(recorder, {"a": "2"})
    begun_blind = recorder.start(SHELL)
    limit("")
    later = step(recorder, {"b": "1"})
    nobody = recorder.ledger.last(type=FilesChanged.TYPE)
    assert (changed(recorder, nobody), changed(recorder, later)) == (
        {"a": "modified"},
        {"b": "added"},
    )
    assert pause_at(recorder.ledger) is None
    for begun in (spanning, begun_blind):
        write(recorder.project.root, {"c": str(begun.start.seq)})
        end = recorder.finish(begun, {}, True, 0)
        assert "no_snapshot" in end.body
        assert not changed(recorder, end)
        tree = target_after(recorder.ledger, end.seq).snapshot.tree
        assert recorder.project.store.read_file(tree, "c") == str(begun.start.seq).encode()


def test_a_10_mb_cap_holds_and_counts_only_new_compressed_bytes(recorder, folder):
    limit("[store]\nmax_mb = 10\n")
    noise(folder, "one", 6)
    (folder / "zeros").write_bytes(bytes(12 << 20))
    assert step(recorder).snapshot
    (folder / "zeros").unlink()
    (folder / "one").rename(folder / "moved")
    assert step(recorder).snapshot
    begun = recorder.start(SHELL)
    noise(folder, "two", 5)
    end = recorder.finish(begun, {}, True, 0)
    assert "cap of 10 MiB" in end.body["no_snapshot"]
    assert recorder.project.disk_bytes() < 10 << 20
    assert target_before(recorder.ledger, end.seq).seq == begun.start.seq - 1
    (folder / "two").unlink()
    assert changed(recorder, step(recorder, {"a": "1"})) == {"a": "added"}


def test_the_size_warning_comes_once_in_a_while(recorder, folder):
    step(recorder)
    assert due_warning(recorder.project, StoreSettings(warn_mb=2)) is None
    noise(folder, "big", 2)
    step(recorder)
    assert "korg gc" in due_warning(recorder.project, StoreSettings(warn_mb=2))
    assert due_warning(recorder.project, StoreSettings(warn_mb=2)) is None


def test_a_scan_past_its_budget_is_one_gap_in_each_hooked_session(folder):
    first, second = Agent(folder), Agent(folder, session="s2")
    first.step({"a": "1"})
    limit("[snapshot]\nmax_scan_seconds = 0.000001\n")
    for agent in (first, second, first):
        agent.prompt(f"Go {len(entries(folder))}.")
        agent.step({"a": "2"})
        agent.send("Stop")
    gaps = [entry.event for entry in entries(folder) if entry.is_gap]
    assert len({gap.session for gap in gaps}) == len(gaps) == 2
    assert all("more than 1e-06 s" in gap.body["reason"] for gap in gaps)
    assert sum(entry.no_snapshot for entry in entries(folder)) == 6


def test_commands_below_the_floor(korg, folder):
    limit(HIGH_FLOOR)
    for name in "ab":
        assert "has no snapshot" in korg("exec", "--", "touch", name).stderr
    status = json.loads(korg("status", "--json").stdout)
    assert len(status["gaps"]) == 1
    assert "min_free_mb" in status["paused"]
    assert "did not start" in korg("--goal", "Fix it", "--check", "false", code=1).stderr


def test_checkpoints_and_forks_store_nothing_below_the_floor(recorder, folder, tmp_path):
    project, good = recorder.project, step(recorder, {"a": "1"})
    limit(HIGH_FLOOR)
    write(folder, {"a": "2"})
    files = project.store.inventory()
    with pytest.raises(Refusal, match=r"No checkpoint.*MiB free"):
        create_checkpoint(recorder, "now")
    for seq in (None, good.seq):
        with pytest.raises(Refusal, match="MiB free"):
            create_fork(project, seq, tmp_path / "try")
    assert project.store.inventory() == files
    assert list(store_paths()) == [project.path]
    assert not (tmp_path / "try").exists()
    assert create_checkpoint(recorder, "then", good.seq).target_seq_id == good.seq


def test_a_small_disk_is_not_filled(folder, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs -o size=8m tmpfs {disk}"
    if sys.platform != "linux" or subprocess.run([*unshare, mount], capture_output=True).returncode:
        pytest.skip("no tmpfs can be mounted in a private namespace")
    limit("[store]\nmin_free_mb = 4\n")
    script = f"""{mount}
        korg exec -- sh -c 'head -c 6000000 /dev/urandom > big'
        df -k --output=avail {disk}"""
    env = os.environ | {"KORG_HOME": str(disk / "korg")}
    done = subprocess.run([*unshare, script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0
    assert "less than 4 MiB free" in done.stderr, done.stderr
    assert int(done.stdout.split()[-1]) > 4096


def test_a_rewind_across_a_pause_has_a_tick_only_for_a_whole_snapshot(korg, recorder, folder):
    good = step(recorder, {"a": "1"})
    write(folder, {"new": "by hand"})
    limit(HIGH_FLOOR)
    korg("exec", "--", "rm", "new")
    limit("")
    gap = recorder.ledger.last(type=GAP)
    said = korg("rewind", "--before", str(gap.seq), "--dry-run", code=1).stdout
    assert said.startswith(f"Cannot restore what changed after event {good.seq}")
    said = korg("rewind", "--seq", str(good.seq)).stdout
    assert "✓" in said
    assert "made and deleted meanwhile" in said


def test_a_blind_step_has_no_tick_where_the_target_left_a_folder_out(korg, folder):
    limit("[snapshot]\nmax_ignored_files = 2\n")
    write(folder, {".gitignore": "data/\n"} | {f"data/{name}": "1" for name in "abcdef"})
    korg("exec", "--", "touch", "a")
    good = entries(folder)[-1].seq
    limit("[snapshot]\nmax_ignored_files = 2\n" + HIGH_FLOOR)
    korg("exec", "--", "sh", "-c", "echo 2 > data/a")
    said = korg("rewind", "--seq", str(good), code=1).stdout
    assert said.startswith("Cannot restore what the step")
    assert "✓" not in said


def test_ignored_data_leaves_room_for_later_snapshots(recorder, folder, monkeypatch):
    def usage(_):
        return SimpleNamespace(free=(260 << 20) - recorder.project.disk_bytes())

    monkeypatch.setattr("shutil.disk_usage", usage)
    write(folder, {".gitignore": "*.bin\n"})
    for number in range(60):
        (folder / f"{number}.bin").write_bytes(random.Random(number).randbytes(50_000))
    assert step(recorder).snapshot
    noise(folder, "source", 2)
    assert changed(recorder, step(recorder, {"a": "1"})) == {"a": "added"}
