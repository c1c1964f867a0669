"""A certificate holds for the same patch on another base, and for no other patch."""

import random

import pytest

from korg.history.proof.patches import hunks_between, is_same_patch, patch_of
from tests.support.folders import commit, git, write
from tests.support.pull_requests import NAME, SPAN, agent, base, compare, labels, mint, statuses

LINES = "".join(f"line {n}\n" for n in range(12))


def holds(old, new, other_old, other_new):
    old, new, other_old, other_new = (
        text.replace(" ", "\n").encode() for text in (old, new, other_old, other_new)
    )
    return is_same_patch(patch_of(old, new, hunks_between(old, new)), other_old, other_new)


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("A a b x x new x x c ", True),
        ("A a b x new x x x c ", False),
        ("A a b x x x new x c ", False),
        ("A a b x x new x x c more ", False),
        ("A b x x new x x c ", False),
        ("A a b x x old x x c ", False),
        ("A a b x x new\r x x c ", False),
        ("A a b x x new x x c", False),
        ("A a b x x x x c ", False),
    ],
)
def test_a_line_among_repeated_ones_has_one_place(head, expected):
    assert holds("a b x x x x c ", "a b x x new x x c ", "A a b x x x x c ", head) is expected


def test_a_base_that_changed_the_same_place_is_not_covered():
    assert not holds("a b c ", "a B c ", "a z c ", "a B c ")
    assert not holds("a ", "a new ", "a theirs ", "a theirs new ")
    assert holds("a b c ", "a B c ", "A b C ", "A B C ")


def test_random_edits_of_other_lines_hold_and_a_swap_does_not():
    choose = random.Random(0)
    for _ in range(200):
        old = [f"{n} " for n in range(20)]
        ours, theirs = (
            {
                n: choose.choice(["", f"{who}{n} ", f"{n} {who}{n} "])
                for n in choose.sample(places, 3)
            }
            for who, places in (("o", range(0, 20, 4)), ("t", range(2, 20, 4)))
        )
        texts = [
            "".join((dict(enumerate(old)) | e).values()) for e in ({}, ours, theirs, ours | theirs)
        ]
        assert holds(*texts)
        words = texts[3].split()
        words.insert(choose.randrange(1, len(words)), words.pop(0))
        assert not holds(*texts[:3], " ".join(words) + " ")


def test_an_edit_a_rename_and_a_mode_survive_a_rebase(repo, korg):
    files = {name: LINES.replace("line", name) for name in ("edited", "old", "run")}
    base(repo, files | {"binary": "\0a"})

    def work():
        (repo / "old").unlink()
        (repo / "run").chmod(0o755)
        write(repo, {"edited": files["edited"] + "agent\n", "new": files["old"] + "agent\n"})
        write(repo, {"binary": "\0b"})

    agent(repo, "one", work)
    write(repo, {"edited": files["edited"] + "agent\nmine\n"})
    commit(repo)
    by_agents = dict.fromkeys(["old", "new", "run", "binary"], "agent")
    assert labels(mint(repo)) == by_agents | {"edited": "mixed"}
    git(repo, "checkout", "main")
    write(repo, {name: "first\n" + text for name, text in files.items()})
    git(repo, "commit", "-am", "The base moves on")
    git(repo, "rebase", "main", "work")

    shown = korg("verify", NAME, "--against", SPAN).stdout
    assert "50% by agents (1 of 2 lines): edited" in shown
    assert "100% by agents (1 of 1 line): new" in shown

    (repo / "edited").chmod(0o755)
    write(repo, {"run": files["run"], "new": "agent\n" + files["old"], "binary": "\0c"})
    commit(repo)
    assert set(statuses(compare(repo)).values()) == {"differs"}


def test_deletions_belong_to_whoever_made_them_and_not_to_git(repo):
    base(repo, {"mine": LINES, "agents": LINES, "gone": "x\n", "pulled": "y\n", "tool": "z\n"})
    git(repo, "checkout", "-b", "mate")
    (repo / "pulled").unlink()
    (repo / "tool").chmod(0o755)
    write(repo, {"image": "\0"})
    commit(repo)
    git(repo, "checkout", "work")
    write(repo, {"mine": LINES.replace("line 3\n", "")})
    agent(repo, "one", {"agents": LINES.replace("line 4\n", "")})
    agent(repo, "one", (repo / "gone").unlink)
    for command in (["stash"], ["merge", "mate"], ["stash", "pop"]):
        agent(repo, "git", lambda command=command: git(repo, *command))
    commit(repo)
    for branch in ("main", "work"):
        git(repo, "checkout", branch)
        agent(repo, "idle", {})
    certificate = mint(repo)
    others = dict.fromkeys(["mine", "pulled", "tool", "image"], "no agent")
    assert labels(certificate) == others | {"agents": "agent", "gone": "agent"}
    assert certificate["excerpt"]["sessions"] == ["one"]
