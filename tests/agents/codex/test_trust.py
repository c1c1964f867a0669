"""What korg writes once it has the hashes. The live tests get them from Codex."""

import json
import tomllib

import pytest

from korg.agents.codex.setup import Listed, Listing
from korg.agents.registry import agent_named
from korg.capture.setup.health import check
from korg.capture.setup.plans import plan_install, plan_removal, plan_trust
from korg.errors import KorgError
from tests.support.folders import contents, write

EVENTS = "session_start user_prompt_submit pre_tool_use post_tool_use"
EVENTS += " subagent_stop stop session_end"
CONFIG = '# mine\nnotify = ["say",  "done"] # why\n\n[tui]\ntheme = "dark"\n\n# the end'


@pytest.fixture
def codex(monkeypatch):
    client = agent_named("codex", "setup")
    file = str(client.setup.path)
    listed = [Listed(f"{file}:{event}:0:0", f"sha256:{event}", file) for event in EVENTS.split()]
    monkeypatch.setattr("korg.agents.codex.setup.list_hooks", lambda _: Listing(listed))
    return client


def set_up(codex, config):
    path = codex.setup.path.with_name("config.toml")
    if config is not None:
        write("/", {path: config})
    plan_install(codex, None).apply()
    plan_trust(codex).apply()
    return path


def state(codex, folder):
    return check(codex, folder, probing=False).state


@pytest.mark.parametrize(
    "config", [None, "", "\n", CONFIG, CONFIG + "\n", "\ufeff" + CONFIG.replace("\n", "\r\n")]
)
def test_trust_is_added_once_and_taken_out_to_the_byte(codex, home, folder, config):
    if config is not None:
        write(home, {".codex/config.toml": config})
    before = contents(home, skip=[".korg"])
    set_up(codex, config)
    assert state(codex, folder) == "ok"
    assert plan_install(codex, None).edits == plan_trust(codex).edits == []
    plan_removal(codex).apply()
    assert contents(home, skip=[".korg"]) == before


def test_trust_goes_into_an_inline_table_too(codex, folder):
    config = 'hooks = { state = { other = { trusted_hash = "x" } } } # mine\n'
    path = set_up(codex, config)
    assert state(codex, folder) == "ok"
    plan_removal(codex).apply()
    assert tomllib.loads(path.read_text()) == tomllib.loads(config)
    assert "# mine" in path.read_text()


def test_a_later_hook_of_the_users_keeps_its_trust_when_it_moves_up(codex):
    path, hooks = set_up(codex, CONFIG), json.loads(codex.setup.path.read_text())
    hooks["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": "true"}]})
    codex.setup.path.write_text(json.dumps(hooks))
    table = f'\n[hooks.state."{codex.setup.path}:stop:%d:0"]\ntrusted_hash = "theirs"\n'
    path.write_text(path.read_text() + table % 1)
    plan_removal(codex).apply()
    assert path.read_text() == CONFIG + table % 0


@pytest.mark.parametrize(
    ("old", "new"), [('"timeout": 60', '"timeout": 61'), ('"Stop": [', '"Stop": [{"hooks": []}, ')]
)
def test_an_entry_that_changed_or_moved_is_untrusted(codex, folder, old, new):
    set_up(codex, CONFIG)
    codex.setup.path.write_text(codex.setup.path.read_text().replace(old, new, 1))
    assert state(codex, folder) == "untrusted"


def test_an_invalid_config_stops_everything(codex):
    with pytest.raises(KorgError, match=r"config\.toml.*line 2"):
        set_up(codex, "a = 1\nb = = 2\n")
    assert not codex.setup.path.exists()
