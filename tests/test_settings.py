import pytest

from korg.errors import KorgError
from korg.settings import load_settings, parse_duration
from tests.support.folders import write

USER = ".config/korg/korg.toml"


def test_flags_beat_the_environment_which_beats_the_project_which_beats_the_user(
    folder, home, monkeypatch
):
    write(home, {USER: 'default_model = "user"\n[check]\ntimeout_seconds = 7'})
    assert load_settings(folder).default_model == "user"
    write(folder, {"korg.toml": 'default_model = "project"\n[check]\ncommand = "make"'})
    assert load_settings(folder).default_model == "project"
    monkeypatch.setenv("KORG_MODEL", "environment")
    assert load_settings(folder).default_model == "environment"
    settings = load_settings(folder, model="flag")
    assert settings.default_model == "flag"
    assert (settings.check.command, settings.check.timeout_seconds) == ("make", 7)


def test_a_host_that_only_the_project_names_gets_none_of_the_users_keys(folder, monkeypatch):
    url = "http://127.0.0.1:9/v1"
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    write(folder, {"korg.toml": f'default_llm = "openai"\n[openai]\nbase_url = "{url}"'})
    settings = load_settings(folder)
    assert settings.openai.api_key is None
    assert url in settings.notices[0]
    assert load_settings(folder, base_url=url).openai.api_key == "made-up"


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
