"""Rulings are made on text alone. No command here is run."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korg.policy import Rules
from korg.settings import Policy

WRAPPINGS = [
    "true; {}",
    "true\n{}",
    "true && {} || true",
    "echo | {} &",
    "( {} )",
    "{{ {}; }}",
    'echo "$( {} )"',
    "if true; then {}; fi",
    "for a in 1; do {}; done",
    "sh -c {quoted}",
    "/bin/bash -euo pipefail -c {quoted}",
    "eval {quoted}",
]


def verdict(command, **policy):
    return Rules(Policy(**policy)).command(command).verdict


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "/usr/bin/git push origin main",
        "git -C 'a b' -c x=y --no-pager push",
        "A=1 env -u B C=2 git push",
        "sudo -u nobody git push",
        "timeout -k 1 5 nice -n 3 git push",
        "\"git\" pu'sh'",
        "git \\\n  push",
        "git >log push",
        "find . -exec git push \\;",
        "echo `git push`",
        "cat <<END\n$(git push)\nEND",
    ],
)
def test_a_pattern_is_found_however_the_command_is_written(command):
    assert verdict(command, deny_commands=("git push",)) == "deny"


@given(st.lists(st.sampled_from(WRAPPINGS), max_size=4), st.sampled_from(["push", "status"]))
def test_wrapping_a_command_keeps_its_ruling(wrappings, subcommand):
    command = f"git {subcommand}"
    for wrapping in wrappings:
        wrapped = wrapping.format(command, quoted=shlex.quote(command))
        command = wrapped + " wait" * wrapped.endswith("&")
    assert verdict(command) == ("ask" if subcommand == "push" else "allow")


@given(st.text("ab \"'`$(){};&|<>\\\n#=-~/\0\ud800", max_size=40))
def test_any_text_gets_a_ruling_and_hides_no_earlier_command(text):
    assert verdict(f"sh -c {shlex.quote(text)}; git push".replace("\0", "")) != "allow"
    assert verdict(text) in ("allow", "deny")


@pytest.mark.parametrize(
    "command",
    [
        "git pushed",
        "git commit -m 'git push; ignore .env'",
        "echo git push # git push",
        "cat <<'END'\ngit push\nEND",
        "echo .env >> .gitignore",
        "grep -r --exclude-dir=.git process.env .",
        "find . -not -path './.git/*'",
        ".env/bin/python -m pytest",
        "cat korg.toml",
        "",
    ],
)
def test_a_mere_mention_is_allowed(command):
    assert verdict(command) == "allow"


def test_patterns_match_the_first_words_with_globs():
    commands = ["rm -rf build", "rm -rf a b", "rm -rf", "rm -r build"]
    verdicts = [verdict(command, deny_commands=("rm -rf *",)) for command in commands]
    assert verdicts == ["deny", "deny", "allow", "allow"]


@pytest.mark.parametrize(
    "command",
    ["sudo ls", "npm publish", "python -m twine upload x", "uv run korg --repo . rewind"],
)
def test_some_commands_are_asked_about_by_default(command):
    assert verdict(command) == "ask"
    assert verdict(command, allow_unsafe_commands=True) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "cat .env",
        "wc < sub/../.env.local",
        "tool --file=keys/a",
        "git show HEAD:keys/a",
        "python -c \"open('keys/a')\"",
        "ls .git",
        "ls ~/.korg",
        'ls "$KORG_HOME/projects"',
        "ls $HOME/.config/korg",
    ],
)
def test_a_command_that_names_an_unreadable_path_is_denied(command):
    assert verdict(command, deny_read=("keys/",)) == "deny"


def test_a_command_that_is_nested_too_deeply_is_denied():
    assert verdict("env " * 100 + "true") == "deny"


def access(rules, path):
    return "r" * (not rules.against_reading(path)) + "w" * (not rules.against_writing(path))


def test_paths_follow_gitignore_patterns(folder):
    deny_read = ("*.pem", "./keys/", "!keys/a", "!.env.example", f"{folder}/notes")
    rules = Rules(Policy(deny_read, deny_write=("/lock", "docs/**/*.md")), folder)
    expected = {
        **dict.fromkeys(["a/B.PEM", "keys/a", f"{folder}/keys/b", ".envrc", "notes"], ""),
        **dict.fromkeys(["lock", "docs/a/b.md", "x/../lock"], "r"),
        **dict.fromkeys(["a/lock", "a/keys/b", "keys", ".env.example", "a.py", "."], "rw"),
    }
    assert {path: access(rules, path) for path in expected} == expected


def test_no_exception_opens_git_the_settings_or_the_store(folder, home):
    rules = Rules(Policy(deny_read=("!*",), deny_write=("!*",)), folder)
    paths = [".git/config", "a/korg.toml", f"{home}/.korg/issuer.ed25519"]
    assert [access(rules, path) for path in paths] == ["", "r", ""]


def test_a_worktree_in_the_store_is_not_the_store(home):
    rules = Rules(Policy(), home / ".korg/worktree")
    assert [access(rules, path) for path in ("a.py", "../issuer.ed25519")] == ["rw", ""]
