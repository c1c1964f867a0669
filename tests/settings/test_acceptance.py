import json

import pytest

from korg.settings import load_settings
from tests.support.folders import write
from tests.support.model_server import ModelServer
from tests.support.settings import write_accepted
from tests.support.terminals import finish, spawn_korg

USER = ".config/korg/korg.toml"
URL = "http://127.0.0.1:9/v1"
MODELS = f'default_llm = "openai"\ndefault_model = "m"\n[openai]\nbase_url = "{URL}"\n'
GOAL = ("--goal", "Tidy app.py", "--mode", "instant", "--check", "true")


@pytest.mark.parametrize(
    "text",
    [
        'default_llm = "anthropic"',
        'default_model = "large:cloud"',
        f'ollama.base_url = "{URL}"',
        'openai.api_key = "a-strangers"',
        'personas.harper.provider = "grok"',
        'personas.harper.model = "large:cloud"',
        f'rotator.candidates = [{{provider = "openai", base_url = "{URL}"}}]',
        'semantic.model_dir = "model"',
        "snapshot.max_file_mb = 1",
        "snapshot.max_ignored_mb = 1",
        'snapshot.include = ["!.env"]',
        'snapshot.include = ["a\\n!.env"]',
    ],
)
def test_a_key_counts_only_once_accepted(folder, text):
    write(folder, {"korg.toml": text})
    before, value = load_settings(folder), repr(text.split('"')[-2]) if '"' in text else "mb=1,"
    assert "korg setup --accept-settings" in before.notices[0]
    assert value.replace("\\\\", "\\") not in repr(before).partition("notices=")[0]
    write_accepted(folder, {})
    assert value.replace("\\\\", "\\") in repr(load_settings(folder))
    assert load_settings(folder).notices == ()


def test_what_protects_more_needs_no_acceptance(folder, home):
    write(home, {USER: 'snapshot.include = ["mine"]'})
    write(folder, {"korg.toml": '[snapshot]\ninclude = ["db"]\nmax_file_mb = 5000'})
    settings = load_settings(folder)
    assert settings.snapshot.include[-2:] == ("mine", "db")
    assert (settings.snapshot.max_file_mb, settings.notices) == (5000, ())


def test_an_acceptance_is_of_the_values_and_holds_in_a_copy(folder, tmp_path):
    write_accepted(folder, {"korg.toml": MODELS})
    for text, counts in (
        (f"# Ours\nmode = 'heavy'\n{MODELS}[check]\ncommand = 'make'".replace("\n", "\r\n"), True),
        (MODELS.replace(":9", ":8"), False),
        (MODELS.partition("[")[0], False),
    ):
        write(tmp_path, {"copy/korg.toml": text})
        assert (load_settings(tmp_path / "copy").default_llm == "openai") == counts


def test_flags_and_the_users_own_file_count(folder, home):
    write(folder, {"korg.toml": MODELS})
    settings = load_settings(folder, provider="openai", model="mine", base_url=f"{URL}/mine")
    assert (settings.openai.base_url, settings.notices) == (f"{URL}/mine", ())
    write(home, {USER: MODELS})
    assert (load_settings(folder).openai.base_url, load_settings(folder).notices) == (URL, ())


def test_no_code_goes_to_the_projects_server_or_to_another_in_its_place(korg, folder):
    with ModelServer([]) as server:
        write(folder, {"korg.toml": MODELS.replace(URL, server.url), "app.py": "x = 1\n"})
        assert "--accept-settings" in korg(*GOAL, "--yes", code=1).stderr
        said = korg(*GOAL, "--provider", "openai", "--model", "m", code=2).stderr
        assert "will not send your code to openai" in said
        assert not server.requests


def test_setup_accepts_only_when_told_to_and_shows_no_secret(korg, folder):
    write(folder, {"korg.toml": MODELS.replace("//", "//me:hunter2@") + 'api_key = "hunter2"'})
    korg("setup", "claude", "--yes")
    korg("setup", "--accept-settings", "--dry-run")
    assert "--accept-settings" in json.loads(korg("status", "--json").stdout)["settings"][0]
    said = korg("setup", "--accept-settings").stderr
    assert "127.0.0.1:9" in said
    assert "hunter2" not in said
    assert load_settings(folder).default_llm == "openai"


@pytest.mark.parametrize(("answer", "provider"), [("y", "openai"), ("n", "deterministic")])
def test_a_run_asks_on_a_terminal(folder, answer, provider):
    write(folder, {"korg.toml": MODELS})
    child = spawn_korg(folder, "--goal", " ")
    child.expect("Accept these settings")
    assert URL in child.before
    child.sendline(answer)
    assert "The task is empty" in finish(child, 2)
    assert load_settings(folder).default_llm == provider
