import json
import subprocess
import sys

from tests.ledger.verify.chains import anchor, certificate, flat, save
from tests.support.authority import Authority
from tests.support.folders import commit, git
from tests.support.histories import call, json_of, session


def test_ledger_is_anchored_to_a_commit_after_it_has_grown(korg, repo):
    with session(repo) as recorder:
        call(recorder, "Read")
        line = korg("seal", "anchor", "--print").stdout
        call(recorder, "Read")
    (repo / "tips.jsonl").write_text(line)
    commit(repo)
    seq, sha = json.loads(line)["seq_id"], git(repo, "rev-parse", "HEAD").strip()
    korg("seal", "resolve", code=2)
    done = korg("seal", "anchor", "--seq", seq, "--repo", ".", "--commit", sha)
    assert "can delete the anchors" in done.stderr
    shown = korg("seal", "resolve").stdout
    assert f"✓ seq {seq} witnessed" in shown
    assert "unproven" in shown
    korg("seal", "anchor", "--repo", ".", "--commit", sha)
    resolved = json_of(korg, "seal", "resolve", "--anchors", "tips.jsonl", code=1)
    assert [each["witnessed"] for each in resolved["anchors"]] == [True, False]


def test_certificate_gets_a_trusted_time(korg, tmp_path):
    path, key = save(tmp_path / "cert", certificate()), save(tmp_path / "key", bytes(range(32)))
    with Authority(tmp_path).serving() as authority:
        korg("seal", "anchor", path, "--tsa", authority.url, code=1)
        korg("seal", "anchor", path, "--tsa", authority.url, "--key", key)
    assert "time unchecked" in korg("verify", path).stdout
    shown = korg("verify", path, "--tsa-root", authority.root).stdout
    assert "(trusted time from CN=Test authority)" in shown


def test_there_is_no_default_witness(korg):
    assert "--print" in korg("seal", "anchor", code=2).stderr


def test_verifying_without_time_stamps_loads_no_client(tmp_path):
    path = save(tmp_path / "cert", certificate(anchors=[anchor(flat(3)[0])]))
    script = (
        "import pathlib, sys, korg.cli.verify as v;"
        "print(v.verify_file(pathlib.Path(sys.argv[1])).valid,"
        " {'httpx', 'rfc3161_client'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path]) == b"True set()\n"
