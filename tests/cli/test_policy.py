"""The policy, end to end. Every secret is made up, and every server is the test's own."""

import json

import pytest

from tests.support.folders import commit, write
from tests.support.model_server import ModelServer, call, calls, fail, messages, say
from tests.support.projects import BUGGY, CALCULATOR, CHECK, FIXED, recorded, served_by
from tests.support.sandboxes import usual_sandbox
from tests.support.settings import write_accepted

GOAL = ("--goal", "Fix the failing test", "--mode", "instant")
IN_PLACE = ("run-once", "Fix the failing test", "--repo", ".")
FIX = call("write_file", path="calc.py", content=FIXED)
USER = ".config/korg/korg.toml"
confined = pytest.mark.skipif(not usual_sandbox(), reason="bubblewrap is missing or cannot start")


def run(command):
    return call("run", command=command)


def denied(tool):
    results = [envelope["event"].get("result") or {} for envelope in recorded(tool)]
    return [result["denied"] for result in results if "denied" in result]


@pytest.fixture
def attempt(korg, folder):
    """Have the builder make these calls and then the fix. Returns what each call answered."""
    write(folder, CALCULATOR)

    def attempt(*script, how=GOAL, check=CHECK, env=None):
        with ModelServer([calls(*script, FIX), say("Done.")]) as server:
            korg(*how, *served_by(server), *check, env=env)
        assert (folder / "calc.py").read_text() == FIXED
        attempt.sent = json.dumps(server.requests)
        return [text for role, text in messages(server.requests[1]) if role == "tool"][:-1]

    return attempt


def test_no_tool_or_prompt_shows_an_unreadable_file(attempt, folder):
    write(folder, {"korg.toml": "policy.deny_read = ['vault/']"})
    write(folder, {"vault/hushed.py": "def add(a, b):\n    return 'vermilion'\n"})
    (folder / "link.py").symlink_to("vault/hushed.py")
    attempt(
        call("read_file", path="link.py"),
        call("search", pattern="return"),
        call("list_files"),
        run("cat vault/*"),
    )
    assert "vermilion" not in attempt.sent
    assert len(denied("read_file")) == len(denied("run")) == 1
    # Only the denial of the link, which names where it leads.
    assert attempt.sent.count("hushed") == 1


def test_the_repair_search_leaves_an_unreadable_file_alone(korg, folder):
    write(folder, CALCULATOR | {"korg.toml": "policy.deny_read = ['calc.py']"})
    korg(*GOAL, *CHECK, code=1)
    assert (folder / "calc.py").read_text() == BUGGY
    assert "a - b" not in json.dumps(recorded("try_edit"))


@confined
@pytest.mark.parametrize("how", [GOAL, IN_PLACE], ids=["worktree", "in place"])
def test_only_the_users_check_sees_an_unreadable_file(attempt, repo, how):
    write(repo, {"korg.toml": "policy.deny_read = ['vault/', '*.pem']", "plain.txt": "verdant"})
    write(repo, {"vault/a": "vermilion", "b.pem": "vermilion"})
    commit(repo)
    check = ("--check", "grep -q verm vault/a && python -m unittest")
    found, _ = attempt(run("grep -r ver ."), run("git log -p; git diff"), how=how, check=check)
    assert "verdant" in found
    assert "vermilion" not in attempt.sent


def test_denied_commands_do_not_run_and_are_events(attempt, folder):
    write(folder, {"korg.toml": "[policy]\ndeny_commands = ['touch a*']\nask_commands = ['tee']"})
    attempt(run("true && env X=1 touch ab"), run("echo | tee asked"), run("touch fine"))
    assert denied("run") == [
        "The policy denies `touch a*`.",
        "The policy asks before `tee`. Nobody could be asked.",
    ]
    assert [(folder / name).exists() for name in ("ab", "asked", "fine")] == [False, False, True]


def test_a_protected_file_is_put_back_and_never_lands(attempt, folder):
    kept = {
        "korg.toml": "[policy]\ndeny_write = ['*.lock']\ndeny_read = ['/conf/key']\n",
        "a.lock": "kept\n",
        "conf/key": "vermilion",
    }
    write(folder, kept)
    answers = attempt(
        call("write_file", path="a.lock", content="changed"),
        run("echo >> korg.toml; rm a.lock; touch b.lock fine"),
        run("cat a.lock"),
        run("mv conf moved"),
        call("read_file", path="moved/key"),
        check=("--check", "python -m unittest && touch by-check.lock"),
    )
    assert "a.lock, b.lock, korg.toml" in denied("run")[0]
    assert len(denied("write_file")) == 1
    assert answers[2].startswith("kept")
    assert "vermilion" not in attempt.sent
    assert {path: (folder / path).read_text() for path in kept} == kept
    assert [path.name for path in folder.glob("*.lock")] == ["a.lock"]
    assert (folder / "fine").exists()


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_commands_and_checks_get_no_api_key(attempt, home, sandbox):
    write(home, {USER: f"policy.sandbox = '{sandbox}'"})
    keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GH_TOKEN"], "vermilion")
    [count] = attempt(
        run("env | grep -c '=ver[md]'"),
        check=("--check", 'test -z "$OPENAI_API_KEY" && python -m unittest'),
        env=keys | {"COLOUR": "verdant"},
    )
    assert count.startswith("1\n")


@confined
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_the_sandbox_stops_writes_the_network_and_reading_the_key(attempt, folder, home, sandbox):
    write(home, {USER: f"policy.sandbox = '{sandbox}'"})
    write(folder, {"probe.sh": "test -s ~/.korg/issuer.ed25519"})
    with ModelServer([]) as other:
        answers = attempt(
            run("touch ~/outside"),
            run(f"exec 3<>/dev/tcp/127.0.0.1/{other.url.rpartition(':')[2]}"),
            run("sh probe.sh"),
        )
    free = sandbox == "off"
    assert [answer.endswith("[exit code 0]") for answer in answers] == [free] * 3
    assert (home / "outside").exists() == free
    assert recorded("RunStarted")[0]["event"]["confined"] == (not free)


def test_the_rotator_fails_over_to_a_model_without_tools(korg, folder):
    plain = [say(f"```python\n{FIXED}```")]
    with ModelServer([fail(503)]) as first, ModelServer(plain, tools=False) as second:
        settings = f"""[rotator]
candidates = [
  {{name = "large", provider = "openai", model = "big", base_url = "{first.url}"}},
  {{name = "local", provider = "ollama", model = "small", base_url = "{second.url}"}},
]"""
        write_accepted(folder, CALCULATOR | {"korg.toml": settings})
        korg(*GOAL, *CHECK, "--provider", "rotator")
    assert (folder / "calc.py").read_text() == FIXED
    [failover] = recorded("EffectRetrying")
    assert "`large` failed, so `local` is next" in failover["event"]["reason"]
    assert recorded("llm_inference")[-1]["event"]["args"]["model"] == "small"
