"""Whether an agent's hooks will record. No client is started to find out.

`korg status` asks, so the code that reads an agent's settings loads only if that agent is set up.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from korg.agents.protocol import Agent
from korg.agents.registry import agents_with
from korg.capture.hooks import recent_faults
from korg.errors import KorgError
from korg.history.project import Project, is_enrolled, was_set_up
from korg.home import korg_home
from korg.text import count

if TYPE_CHECKING:
    from korg.agents.setup.protocol import HookState

_PROBE_SECONDS = 60


class Health(Struct, frozen=True):
    client: str
    state: "HookState"
    detail: str


def hooks_of(root: Path, project: Project | None) -> list[Health]:
    """The health of each agent that is set up to be recorded in `root`."""
    found, receipts = [], [path.name for path in korg_home().glob("setup/*.json")]
    for agent in agents_with("setup"):
        if (project and is_enrolled(project, agent.name)) or _records_everywhere(agent, receipts):
            health = check(agent, root, probing=False)
            if project and health.state == "ok" and (faults := recent_faults(project)):
                detail = f"{count(len(faults), 'fault')} since a hook last worked: {faults[-1]}"
                health = Health(agent.name, "failing", detail)
            found.append(health)
        elif was_set_up(root, agent.name) == root:
            found.append(Health(agent.name, "failing", "the history that they recorded in is gone"))
    return found


def _records_everywhere(agent: Agent, receipts: list[str]) -> bool:
    if not any(name.startswith(f"{agent.name}-") for name in receipts):
        return False
    from korg.capture.setup.plans import read_receipt

    return read_receipt(agent).everywhere


def check(agent: Agent, root: Path, *, probing: bool) -> Health:
    """The hooks' health. It runs the hook if `probing`, or if another installation owns it."""
    from korg.agents.setup.hook_line import is_global, is_of_this_installation
    from korg.capture.setup.plans import read_receipt

    try:
        commands, state, detail = agent.setup.inspect(read_receipt(agent))
        for command in commands:
            if state != "missing" and (probing or not is_of_this_installation(command)):
                _probe(command, root)
    except KorgError as error:
        return Health(agent.name, "failing", error.message.removesuffix("."))
    if not commands:
        return Health(agent.name, "missing", f"korg's hooks are not in {agent.setup.path}")
    if state == "ok":
        detail = f"records {'every' if all(map(is_global, commands)) else 'this'} project"
    return Health(agent.name, state, detail)


def _probe(command: str, root: Path) -> None:
    """Run the hook as a client does: through a shell, with JSON on its input."""
    import subprocess

    from korg.agents.hooks import PROBE
    from korg.agents.setup.hook_line import missing_interpreter

    try:
        done = subprocess.run(
            command,
            shell=True,
            cwd=root if root.is_dir() else root.anchor,
            env={name: value for name, value in os.environ.items() if name != "KORG_NO_CAPTURE"},
            input=json.dumps({"hook_event_name": PROBE, "cwd": str(root)}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise KorgError(f"`{command}` gave no answer in {_PROBE_SECONDS} seconds") from error
    if done.returncode or done.stdout.strip() != json.dumps({"korg": "ok"}):
        with suppress(ValueError, KeyError, TypeError):
            # korg itself answered, so its command line is not at fault.
            if (fault := json.loads(done.stdout)["korg"]) != "ok":
                raise KorgError(f"the hook does not work: {fault}")
        said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        if program := missing_interpreter(command):
            said = f"{program} is gone"
        raise KorgError(f"`{command}` does not work: {said or 'it gave no answer'}")
