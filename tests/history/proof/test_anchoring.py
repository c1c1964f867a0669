import json

import pytest

from korg.errors import KorgError, Refusal
from korg.history.project.projects import find_project
from korg.history.proof.anchoring import Witnesses, anchor_certificate, anchor_ledger, git_proof
from korg.history.proof.verification import anchors_path, verify_project
from korg.ledger.head import Head
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.verify.files import read_anchors, verify_file
from korg.ledger.verify.verdict import Options
from tests.ledger.verify.chains import certificate, finish, flat, save
from tests.support.authority import Authority
from tests.support.histories import call, session
from tests.support.projects import recorded

COMMIT = Witnesses(git_proof("/srv/tips", "a" * 40))


@pytest.fixture
def key(tmp_path):
    return save(tmp_path / "key", bytes(range(32)))


@pytest.fixture
def project(folder):
    with session(folder) as recorder:
        call(recorder, "Bash", {"command": "rm -rf data"})
    with find_project(folder) as found:
        yield found


def rewrite_with_the_real_key(project):
    key, events = SigningKey.load(key_path()), recorded()
    events[-1]["event"]["args"] = {"command": "ls"}
    tip = events[-1] = finish(events[-1], key)
    head = Head.sign(key, project.ledger.id, tip["seq_id"], tip["entry_hash"])
    save(project.ledger.path, events)
    head.write(project.path / "head.json")
    return tip["seq_id"]


@pytest.mark.parametrize("kind", ["git-tip", "rfc3161"])
def test_ledger_rewritten_with_the_real_key_fails_against_its_anchor(project, tmp_path, kind):
    copy = tmp_path / "kept.jsonl"
    with Authority(tmp_path).serving() as authority:
        anchor_ledger(
            project, None, COMMIT if kind == "git-tip" else Witnesses(tsa=authority.url), copy
        )
    kept = copy.read_bytes()
    assert [(a["kind"], a["matches"]) for a in verify_project(project).anchors] == [(kind, True)]
    differs = [f"seq {rewrite_with_the_real_key(project)}: entry_hash differs from its anchor"]
    assert verify_project(project).errors == differs

    anchors_path(project).unlink()
    assert verify_project(project).valid
    assert verify_project(project, Options(anchors=read_anchors(copy))).errors == differs
    with pytest.raises(Refusal, match="differs from its anchor"):
        anchor_ledger(project, None, COMMIT, copy)
    assert copy.read_bytes() == kept


def test_old_token_does_not_fit_the_rewritten_hash(project, tmp_path):
    with Authority(tmp_path).serving() as authority:
        [anchor] = anchor_ledger(project, None, Witnesses(tsa=authority.url), None)[1]
    seq = rewrite_with_the_real_key(project)
    save(anchors_path(project), [anchor | {"entry_hash": recorded()[-1]["entry_hash"]}])
    assert verify_project(project).errors == [f"seq {seq}: the time stamp is for another hash"]


def test_copy_keeps_anchors_that_the_store_lost(project, tmp_path):
    copy = tmp_path / "kept.jsonl"
    anchor_ledger(project, 1, COMMIT, copy)
    anchors_path(project).unlink()
    anchor_ledger(project, 2, COMMIT, copy)
    anchor_ledger(project, None, Witnesses(), copy)
    assert [anchor["seq_id"] for anchor in read_anchors(copy)] == [1, 2]


def test_copy_never_replaces_another_file(project):
    for path in (project.ledger.path, project.path / "head.json", key_path()):
        before = path.read_bytes()
        with pytest.raises(KorgError):
            anchor_ledger(project, None, COMMIT, path)
        assert path.read_bytes() == before
    assert not anchors_path(project).exists()


@pytest.mark.parametrize("damage", ["{broken", "{}", '"text"'])
def test_damaged_anchors_in_the_store_are_invalid(project, damage):
    save(anchors_path(project), damage)
    assert verify_project(project).checks["anchors"] is False


def test_certificate_keeps_all_else_and_a_repeat_adds_nothing(tmp_path, key):
    original = certificate(extra={"x": 1})
    path = save(tmp_path / "cert", original)
    path.chmod(0o644)
    added = [len(anchor_certificate(path, n, COMMIT, key, path)[1]) for n in (2, None, 3)]
    assert added == [1, 1, 0]
    anchored = json.loads(path.read_text())
    assert anchored.pop("anchors")[0] == {
        "seq_id": 2,
        "entry_hash": flat(3)[1]["entry_hash"],
        "anchor_kind": "git-tip",
        "anchor_proof": {"repo": "/srv/tips", "commit": "a" * 40},
    }
    assert anchored | {"seal": None} == original | {"seal": None}
    assert verify_file(path).valid
    assert path.stat().st_mode & 0o777 == 0o644


def test_nothing_is_sent_or_signed_for_a_bad_request(tmp_path, key):
    good = save(tmp_path / "good", certificate())
    forged = save(tmp_path / "forged", certificate() | {"claim": "More"})
    twice = save(tmp_path / "twice", good.read_text().replace("{", '{"claim": "More",', 1))
    other_key = save(tmp_path / "other", bytes(32))
    journal = save(tmp_path / "journal", flat(3))
    cases = [
        (forged, None, key, forged, "seal does not verify"),
        (twice, None, key, twice, "appears twice"),
        (good, None, other_key, good, "does not hold that key"),
        (good, None, tmp_path / "no key", good, "does not hold that key"),
        (good, 9, key, good, "no event 9"),
        (good, None, key, key, "not a certificate"),
        (good, None, key, journal, "not a certificate"),
        (journal, None, key, journal, "is a journal"),
    ]
    with Authority(tmp_path).serving() as authority:
        for path, seq, key_file, out, message in cases:
            before = out.read_bytes()
            with pytest.raises(KorgError, match=message):
                anchor_certificate(path, seq, Witnesses(tsa=authority.url), key_file, out)
            assert out.read_bytes() == before
    assert authority.queries == []
