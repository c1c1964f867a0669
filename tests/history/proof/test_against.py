import json

import pytest

from korg.errors import KorgError, Refusal
from korg.ledger.verify.files import verify_file
from tests.support.folders import commit, git, write
from tests.support.pull_requests import NAME, agent, base, compare, labels, mint, save, statuses
from tests.support.systems import ODD_BYTE


@pytest.fixture
def certified(repo):
    base(repo, {"a": "1\n", "b": "1\n", "keep": "1\n"})
    agent(repo, "one", {"a": "2\n", "b": "2\n"})
    commit(repo)
    mint(repo)
    commit(repo, "certificate")
    return repo


def test_a_stranger_checks_the_diff_in_a_clone_without_a_store(repo, korg, tmp_path):
    base(repo, {"a": "1\n", "b": "1\n"})
    agent(repo, "one", {"a": "2\n", "b": "2\n"})
    write(repo, {"b": "3\n", "hand\x1b[2J": "1\n"})
    commit(repo)
    korg("seal", "mint", "--against", "main..HEAD", "-o", NAME)
    commit(repo)
    git(repo, "checkout", "main")
    write(repo, {"later": "main has moved on\n"})
    commit(repo)
    git(tmp_path, "clone", "-b", "work", repo, "clone")
    stranger = {"cwd": tmp_path / "clone", "env": {"KORG_HOME": str(tmp_path / "none")}}

    shown = korg("verify", NAME, "--against", "origin/main...HEAD", **stranger).stdout

    assert "is exactly the certified change, 3 files" in shown
    assert "agents alone: 1 of 3 files" in shown
    assert "! NO AGENT made this change: hand\\x1b[2J" in shown
    assert "! MIXED, not shown to be an agent's work alone: b" in shown
    assert f"left out: {NAME}" in shown
    assert not (tmp_path / "none").exists()


def test_each_file_that_differs_is_extra_or_is_missing_is_named(certified, korg):
    extras = {f"extra{n}": "x" for n in range(12)}
    write(certified, {"a": "3\n", "b": "1\n"} | extras)
    commit(certified)
    shown = korg("verify", NAME, "--against", "main..", code=1).stdout
    assert "differs: a (other contents in the head)" in shown
    assert "missing: b" in shown
    assert all(f"extra: {name} (added" in shown for name in extras)


def test_the_same_result_from_another_base_differs(certified):
    git(certified, "checkout", "main")
    write(certified, {"a": "0\n"})
    commit(certified)
    git(certified, "checkout", "work")
    git(certified, "merge", "-X", "ours", "main")
    assert compare(certified).errors == [
        "differs: a (another patch, or the base changed the same lines)"
    ]


@pytest.mark.parametrize("sessions", [None, ["one"]])
def test_modes_links_deletions_renames_and_odd_names(repo, sessions):
    odd = ["-x", ":(glob)*", 'new\nline "é"', ODD_BYTE]
    base(repo, {"run": "x\n", "gone": "y\n", "old": "z\n", "folder": "f"})

    def work():
        (repo / "run").chmod(0o755)
        (repo / "gone").unlink()
        (repo / "old").rename(repo / "new")
        (repo / "link").symlink_to("run")
        (repo / "folder").unlink()
        write(repo, dict.fromkeys([*odd, "folder/file"], "o"))

    agent(repo, "one", work)
    commit(repo)
    mint(repo, sessions=sessions)
    verdict = compare(repo)
    assert verdict.valid
    assert {file["path"]: file["by"] for file in verdict.against["files"]} == dict.fromkeys(
        ["run", "gone", "old", "new", "link", "folder", "folder/file", *odd], "agent"
    )

    (repo / "new").chmod(0o755)
    (repo / "link").unlink()
    write(repo, {"link": "run"})
    commit(repo)
    assert compare(repo).errors == [
        "differs: link (a plain file in the head, certified as a symlink)",
        "differs: new (an executable in the head, certified as a plain file)",
    ]


def test_a_submodule_pointer_is_never_certified_nor_hidden(certified):
    git(certified, "config", "diff.ignoreSubmodules", "all")
    git(certified, "config", "submodule.lib.ignore", "all")
    write(certified, {".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./x\nignore = all\n'})
    git(certified, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(certified, "commit", "--allow-empty", "-m", "pointer")
    assert compare(certified).errors == [
        "submodule: lib (a submodule's pointer cannot be certified)"
    ]
    with pytest.raises(Refusal, match="cannot be certified: lib"):
        mint(certified)


def test_a_project_in_a_subfolder(repo):
    base(repo, {"app/a": "1\n", "app/deep/x": "", "a": "1\n"})
    agent(repo / "app", "one", {"a": "2\n"})
    commit(repo)
    certificate = repo / "app" / NAME
    mint(repo / "app", sessions=["one"])
    assert compare(repo / "app/deep", certificate=certificate).valid
    assert statuses(compare(repo, certificate=certificate)) == {"a": "missing", "app/a": "extra"}

    write(repo, {"a": "2\n"})
    commit(repo)
    assert labels(mint(repo / "app")) == {"a": "no agent", "app/a": "agent"}
    commit(repo)
    assert compare(repo, certificate=certificate).valid


def test_only_this_certificate_is_left_out(certified):
    assert compare(certified).against["left_out"] == NAME
    data = (certified / NAME).read_bytes()
    write(certified, {NAME: data.replace(b"\n", b"\r\n")})
    assert compare(certified).valid

    write(certified, {NAME: "something else", "copy.json": data, "keep": data})
    commit(certified)
    write(certified, {NAME: data})
    expected = {"a": "matches", "b": "matches"} | dict.fromkeys(
        [NAME, "copy.json", "keep"], "extra"
    )
    assert statuses(compare(certified)) == expected
    # Written over a file of the project, it would hide that file's loss.
    assert statuses(compare(certified, certificate=certified / "keep")) == expected


def test_a_certificate_may_replace_that_of_an_earlier_pull_request(certified):
    git(certified, "branch", "-f", "main")
    agent(certified, "two", {"a": "3\n"})
    commit(certified)
    assert mint(certified)["excerpt"]["sessions"] == ["two"]
    commit(certified)
    assert statuses(compare(certified)) == {"a": "matches"}


def test_line_ends_match_only_where_the_raw_bytes_can_be_rebuilt(repo, korg):
    git(repo, "config", "core.autocrlf", "true")
    base(repo, {"text": "1\r\n", "uneven": "1\r\n"})
    agent(repo, "one", {"text": "1\r\n2\r\n", "uneven": "1\r\n2\n", "binary": "\0\r\n"})
    write(repo, {"binary": "\0\n"})
    commit(repo)

    mint(repo, sessions=["one"])
    assert statuses(compare(repo)) == {"text": "matches", "uneven": "differs", "binary": "differs"}
    assert (
        "only with LF read as CRLF: text"
        in korg("verify", NAME, "--against", "main..", code=1).stdout
    )
    assert labels(mint(repo)) == {"text": "agent", "uneven": "agent", "binary": "no agent"}
    assert compare(repo).valid
    git(repo, "config", "core.autocrlf", "false")
    git(repo, "add", "--renormalize", "text")
    git(repo, "commit", "-m", "CRLF")
    assert statuses(compare(repo))["text"] == "differs"


def test_a_signer_cannot_call_a_hand_edit_an_agents(repo):
    base(repo, {"a": "1\n", "b": "1\n"})
    agent(repo, "one", {"a": "2\n", "b": "2\n"})
    write(repo, {"a": "3\n", "hand": "1\n"})
    (repo / "b").chmod(0o755)
    commit(repo)
    certificate = mint(repo)
    assert labels(certificate) == {"a": "mixed", "b": "mixed", "hand": "no agent"}
    for file in certificate["change"]["files"]:
        file["by"] = "agent"
    save(repo, certificate)
    verdict = verify_file(repo / NAME)
    assert (verdict.error_count, verdict.change) == (2, None)
    assert 'hand is labelled "agent", but agents changed 0 of 1 lines' in verdict.errors[1]


def test_a_malformed_change_is_invalid(certified):
    certificate = json.loads((certified / NAME).read_bytes())
    change = certificate["change"]
    file = change["files"][0]
    wrong = [None, [], {"_str": "zz"}, True]
    malformed = [None, [], change | {"files": [file, file]}, change | {"files": [None]}]
    malformed += [
        change | {key: bad} for key in change for bad in wrong if (key, bad) != ("files", [])
    ]
    flawed = [{key: bad} for key in file for bad in wrong]
    flawed += [{"patch": file["patch"] | {key: bad}} for key in file["patch"] for bad in wrong]
    sound = [{"patch": None}, {"from": None}, {"crlf": None}]
    malformed += [change | {"files": [file | flaw]} for flaw in flawed if flaw not in sound]
    for each in malformed:
        save(certified, certificate | {"change": each})
        assert verify_file(certified / NAME).errors[0].startswith("change: "), each


def test_what_cannot_be_compared_is_an_error(certified, tmp_path):
    git(certified, "branch", "apart", git(certified, "commit-tree", "-m.", "main^{tree}").strip())
    for span, message in {
        "main": "takes BASE..HEAD",
        "..": "takes BASE..HEAD",
        "nope..HEAD": 'no commit "nope"',
        "--all..HEAD": 'no commit "--all"',
        "^main..HEAD": "no commit",
        "main@{9}..HEAD": "no commit",
        "apart..HEAD": "no commit in common",
    }.items():
        with pytest.raises(KorgError, match=message) as raised:
            compare(certified, span)
        assert raised.value.exit_code == 2
    with pytest.raises(KorgError, match="not in a git repository"):
        compare(tmp_path, certificate=certified / NAME)


def test_a_diff_that_fails_is_not_called_the_work_of_agents(certified, korg):
    write(certified, {"a": "3\n"})
    commit(certified)
    assert "agents alone" not in korg("verify", NAME, "--against", "main..", code=1).stdout


def test_a_failed_verdict_names_a_signer_once(certified, korg):
    korg("seal", "mint", "--against", "main..", "-o", NAME)
    write(certified, {"a": "3\n"})
    commit(certified)
    assert korg("verify", NAME, "--against", "main..", code=1).stdout.count("  signer ") == 1
