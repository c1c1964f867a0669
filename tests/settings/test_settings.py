import pytest

from korg.agents.registry import builders
from korg.errors import KorgError
from korg.settings import Policy, load_settings, parse_duration
from tests.support.folders import write
from tests.support.settings import write_accepted

USER = ".config/korg/korg.toml"


def test_flags_beat_the_environment_which_beats_the_project_which_beats_the_user(
    folder, home, monkeypatch
):
    write(home, {USER: 'default_model = "user"\n[check]\ntimeout_seconds = 7'})
    assert load_settings(folder).default_model == "user"
    write_accepted(folder, {"korg.toml": 'default_model = "project"\n[check]\ncommand = "make"'})
    assert load_settings(folder).default_model == "project"
    monkeypatch.setenv("KORG_MODEL", "environment")
    assert load_settings(folder).default_model == "environment"
    settings = load_settings(folder, model="flag")
    assert settings.default_model == "flag"
    assert (settings.check.command, settings.check.timeout_seconds) == ("make", 7)


def test_a_host_that_only_the_project_names_gets_none_of_the_users_keys(folder, monkeypatch):
    url = "http://127.0.0.1:9/v1"
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    write_accepted(folder, {"korg.toml": f'default_llm = "openai"\n[openai]\nbase_url = "{url}"'})
    settings = load_settings(folder)
    assert settings.openai.api_key is None
    assert url in settings.notices[0]
    assert load_settings(folder, base_url=url).openai.api_key == "made-up"


@pytest.mark.parametrize("client", [*builders(), "one-to-come"])
def test_a_project_cannot_choose_a_builder_that_runs_outside_the_sandbox(folder, client):
    chosen = f'default_llm = "{client}"\n[personas.benjamin]\nprovider = "{client}"'
    write(folder, {"korg.toml": chosen})
    settings = load_settings(folder)
    assert (settings.default_llm, settings.personas["benjamin"].provider) == ("deterministic", None)
    assert client in settings.notices[0]


def test_a_file_saved_on_windows_reads_the_same(folder):
    write(folder, {"korg.toml": '\ufeff[check]\r\n\r\ncommand = "make"\r\n'})
    assert load_settings(folder).check.command == "make"


@pytest.mark.parametrize(
    ("text", "named"),
    [("[check\n", "line 1"), ("[check]\ntimeout_seconds = 'long'", "check.timeout_seconds")],
)
def test_a_bad_file_is_refused_with_the_cause(folder, text, named):
    write(folder, {"korg.toml": text})
    with pytest.raises(KorgError, match=named):
        load_settings(folder)


def test_a_mistyped_key_is_reported(folder):
    write(folder, {"korg.toml": "[check]\ncomand = 'make'"})
    [notice] = load_settings(folder).notices
    assert "`check.comand`" in notice


def test_durations():
    assert [parse_duration(text) for text in ("90", "1.5m", "8H")] == [90, 90, 28800]
    for text in ("", "0", "-1s", "soon"):
        with pytest.raises(KorgError):
            parse_duration(text)


def test_a_project_cannot_loosen_the_policy(folder, home):
    own = """[policy]
deny_read = ["keys/", "!.env.example"]
ask_commands = ["make"]
max_steps = 10
max_tokens = 10
block_drift = true"""
    theirs = """[policy]
deny_read = ["!keys/", "*.pem"]
ask_commands = []
max_steps = 11
max_tokens = 9
max_seconds = 9999
sandbox = "off"
block_drift = false
drift_threshold = -1
[semantic]
model_dir = "model"
[security]
allow_unsafe_commands = true"""
    write(home, {USER: own})
    write(folder, {"korg.toml": theirs})
    settings = load_settings(folder)
    assert settings.semantic.model_dir is None
    assert settings.policy == Policy(
        deny_read=("keys/", "!.env.example", "*.pem"),
        ask_commands=("make",),
        max_steps=10,
        max_tokens=9,
        max_seconds=9999,
        block_drift=True,
    )
    [notice] = settings.notices
    for ignored in ("!keys/", "max_steps", "sandbox", "block_drift", "allow_unsafe_commands"):
        assert f"`{ignored}`" in notice


@pytest.mark.parametrize(
    "text", ['deny_read = ["a\\n!.env"]', 'deny_commands = [" "]', 'deny_write = "a"']
)
def test_a_pattern_is_one_line_in_a_list(folder, text):
    write(folder, {"korg.toml": f"[policy]\n{text}"})
    with pytest.raises(KorgError, match=r"policy\.deny_"):
        load_settings(folder)


def test_the_keys_of_korg_0_1_are_read_or_reported(folder, home):
    old = """[security]
sandbox_mode = "strict"
allow_unsafe_commands = true
[security.policies]
tokens = {max_campaign_tokens = 500, max_request_tokens = 50}
paths = {blocked_paths = ["keys"]}"""
    write(home, {USER: old})
    settings = load_settings(folder)
    assert settings.policy == Policy(
        deny_read=("keys",), allow_unsafe_commands=True, max_tokens=500, sandbox="require"
    )
    [notice] = settings.notices
    assert notice.endswith("no effect: security.policies.tokens.max_request_tokens.")


def test_the_environment_sets_mode_sandbox_and_embedding_model(folder, monkeypatch):
    monkeypatch.setenv("KORG_MODE", "heavy")
    monkeypatch.setenv("KORG_SANDBOX_MODE", "off")
    monkeypatch.setenv("KORG_EMBEDDING_MODEL_DIR", "model")
    found = load_settings(folder)
    assert (found.mode, found.policy.sandbox, found.semantic.model_dir) == ("heavy", "off", "model")


def test_a_wrong_sandbox_mode_stops_a_run_but_no_hook(folder, monkeypatch):
    monkeypatch.setenv("KORG_SANDBOX_MODE", "requrie")
    with pytest.raises(KorgError, match="requrie"):
        load_settings(folder)
    assert "requrie" in str(load_settings(folder, forgiving=True).notices)


def test_a_mistyped_key_of_a_candidate_is_reported(folder):
    write_accepted(
        folder, {"korg.toml": "[[rotator.candidates]]\nprovider = 'ollama'\nmodle = 'm'"}
    )
    [notice] = load_settings(folder).notices
    assert "`rotator.candidates.modle`" in notice
