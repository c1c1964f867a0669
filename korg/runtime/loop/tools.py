"""Runs whatever tool call a model sends, and answers with an outcome."""

import inspect
import math
import re
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from korg.errors import KorgError
from korg.history.events import CLIENT, CheckResult
from korg.ledger.redaction import redact_text
from korg.ledger.secret_values import NO_VALUES, SecretValues
from korg.policy import Rules
from korg.policy.installs import installs_in, needs_network
from korg.runtime.checks import detect_check, run_check
from korg.runtime.commands import Runner
from korg.runtime.loop.conversation import clipped
from korg.runtime.loop.file_tools import SEEN, Tool, file_tools, unseen_change
from korg.runtime.loop.folder import Denied, Rejected, ToolFolder
from korg.runtime.loop.persona import say
from korg.runtime.protocol import Outcome
from korg.text import one_line, well_formed

# A check runs the project's code, so it too may change files.
WRITING = frozenset({"edit_file", "write_file", "delete_file", "run", "check", "try_edit", CLIENT})
MAX_OUTPUT = 16_000
_MOST_PROCESSES = 8
# How the resolver, the kernel and the usual clients say that there is no network.
_OFFLINE = re.compile(
    r"name resolution|Could not resolve|unable to resolve|Name or service not known|ENOTFOUND"
    r"|EAI_AGAIN|ENETUNREACH|[Nn]etwork is unreachable|dns error|dial (?:tcp|udp)"
    r"|NewConnectionError|ProxyError|offline mode|--offline was specified"
)
_REFUSED = re.compile(r"Connection refused|ECONNREFUSED|Failed to connect")


class Toolbox:
    def __init__(
        self,
        root: Path,
        runner: Runner,
        files: Sequence[str],
        check: str | None,
        check_timeout: float,
        rules: Rules | None = None,
        *,
        foreign_check: bool = False,
        detects_check: bool = False,
        secrets: SecretValues = NO_VALUES,
        in_place: bool = False,
    ) -> None:
        """A `foreign_check` was written by a model, and may read no more than its commands.

        With `detects_check`, a folder without a `check` is searched for tests at each call.
        """
        self._detects_check = detects_check
        self._foreign_check, self._secrets = foreign_check, secrets
        self._folder = ToolFolder(root, files, rules, secrets)
        # Only in the user's own folder can a file that the model never saw hold their new work.
        self._shared_since = time.time() if in_place else math.inf
        self._runner = runner
        self._check_command = check
        self._timeout = check_timeout
        # Whether korg's own check stopped something, which the model has yet to hear.
        self._stopped_background = False

    def know(self, files: Sequence[str]) -> None:
        """Take the folder's new paths, after the leader has changed it."""
        self._folder = ToolFolder(self._folder.root, files, self._folder.rules, self._secrets)

    def run(
        self, tool: str, args: dict[str, Any], seconds_left: float, *, by_korg: bool = False
    ) -> Outcome:
        """Run one call. Nothing that a model can send makes it raise."""
        seconds = max(min(seconds_left, self._timeout), 0)
        was_running = bool(self._runner.background())
        # On a shared loopback a check reaches the model's servers, and no verdict may rest on one.
        is_apart = self._runner.sandbox and self._runner.sandbox.has_own_loopback
        meets_servers = was_running and tool == "check" and not is_apart
        if meets_servers and by_korg:
            self._runner.stop_background()
            self._stopped_background = True
        tools = file_tools(self._folder, seconds, self._check)
        tools |= {"run": partial(self._run, seconds), "check": partial(self._check, seconds)}
        try:
            if tool not in tools:
                raise Rejected(say("unknown_tool", tool=tool, tools=", ".join(tools)))
            given = _arguments(tool, tools[tool], {k: v for k, v in args.items() if k != SEEN})
            outcome = self._stale(tool, given, args.get(SEEN)) or tools[tool](**given)
        except Denied as why:
            outcome = Outcome(False, {"denied": str(why), "output": say("denied", reason=why)})
        except Rejected as why:
            outcome = Outcome(False, {"output": str(why)})
        except (OSError, ValueError, KorgError) as error:
            # The full text of an OSError names the worktree, which differs in a replay.
            cause = error.strerror if isinstance(error, OSError) else error
            outcome = Outcome(False, {"output": say("failed", tool=tool, error=cause)})
        output, running = outcome.output, self._runner.background()
        if meets_servers and running:
            output += f"\n{say('background_during_check')}"
        elif tool == "run" and self._stopped_background:
            self._stopped_background, output = False, f"{say('background_stopped')}\n{output}"
        elif was_running and not running and tool in ("run", "check"):
            output += f"\n{say('background_ended')}"
        result = outcome.result
        if tool in WRITING:
            # A replay cannot repeat a step that rests on either.
            installed = self._runner.installed()
            result = result | ({"background": True} if was_running or running else {})
            result |= {"installed": installed} if installed else {}
        # The output may quote a path that is not UTF-8.
        return Outcome(outcome.success, result | {"output": well_formed(output)})

    def _stale(self, tool: str, args: dict[str, Any], seen: object) -> Outcome | None:
        """Refuses a call that would lose unseen changes. `edit_file` leaves them in place."""
        if tool not in ("write_file", "delete_file"):
            return None
        if not (why := unseen_change(self._folder, args["path"], seen, self._shared_since)):
            return None
        # A replay cannot repeat what the clock decided, and it takes a denial as recorded.
        return Outcome(False, {"output": why, "stale": True} | ({} if seen else {"denied": why}))

    def _run(
        self, seconds: float, command: str, background: bool = False, network: bool = False
    ) -> Outcome:
        """Run a model's command. If it needs the network, the leader has already allowed that."""
        runner, rules, installs = self._runner, self._folder.rules, installs_in(command)
        network = network or needs_network(command)
        if path := self._runner.private_named(command):
            raise Denied(say("ignored_named", path=path))
        if background and (network or installs):
            raise Rejected(say("background_network"))
        if runner.uses_own_node_modules and any(each.kind == "npm" for each in installs):
            why = say("own_node_modules")
            told = say("denied", reason=why.removesuffix("."))
            return Outcome(False, {"denied": why, "network": True, "output": told})
        earlier = self._clipped(runner.background_output()).rstrip()
        with self._folder.noting_new_files():
            if network or installs:
                ran = runner.install(command, seconds, rules, network=network)
            else:
                ran = runner.run_for_model(command, seconds, rules, background=background)
        output = self._clipped(ran.output).rstrip()
        ending = "timed_out" if ran.timed_out else "killed" if ran.signal else "exited"
        facts = {"code": ran.exit_code, "signal": ran.signal, "seconds": round(seconds, 1)}
        output = say(ending, output=output, **facts)
        if ran.exit_code and self._runner.private:
            output += f"\n{say('ignored_hidden')}"
        is_refused = ran.exit_code and not runner.background() and _REFUSED.search(ran.output)
        if runner.sandbox and not network and (is_refused or _OFFLINE.search(ran.output)):
            output += f"\n{say('no_network')}"
        if earlier:
            output = say("background_output", earlier=earlier, output=output.lstrip())
        if running := list(runner.background().items())[:_MOST_PROCESSES]:
            listed = "; ".join(f"{pid} {one_line(self._redacted(w), 80)}" for pid, w in running)
            output += f"\n{say('background_running', processes=listed)}"
        result = {"exit_code": ran.exit_code, "timed_out": ran.timed_out, "output": output.lstrip()}
        return Outcome(ran.exit_code == 0 and not ran.timed_out, result)

    def _redacted(self, text: str) -> str:
        return redact_text(text, self._secrets)

    def _check(self, seconds: float) -> Outcome:
        command, rules = self._check_command, self._folder.rules
        # A model wrote a project's first tests, so they are held to the rules for its commands.
        is_foreign = self._foreign_check or not command
        with self._runner.hiding(rules) if is_foreign else nullcontext():
            if self._detects_check and not command:
                found = detect_check(self._folder.root, self._runner)
                is_allowed = found and (not rules or rules.command(found).verdict == "allow")
                command = found if is_allowed else None
            done = run_check(self._runner, command, seconds)
        has_check = done.result_as(CheckResult).command
        output = self._clipped(done.output) if has_check else say("no_check")
        return Outcome(done.success, done.result | {"output": output})

    def _clipped(self, output: str) -> str:
        # The leader redacts the rest, but a cut could take away what marks a secret as one.
        if len(output) > MAX_OUTPUT:
            output = self._redacted(output)
        return clipped(output, MAX_OUTPUT)


def _arguments(name: str, tool: Tool, args: dict[str, Any]) -> dict[str, Any]:
    """`args`, held to the tool's signature. Small models quote numbers and send nulls."""
    if "_raw" in args:
        raise Rejected(say("not_json", tool=name))
    parameters = inspect.signature(tool).parameters
    fields = [
        (p.name, p.annotation) if p.default is p.empty else (p.name, p.annotation, p.default)
        for p in parameters.values()
    ]
    shape = msgspec.defstruct(name, fields, forbid_unknown_fields=True)
    given = {key: value for key, value in args.items() if value is not None}
    try:
        return msgspec.structs.asdict(msgspec.convert(given, shape, strict=False))
    except msgspec.ValidationError as error:
        names = ", ".join(parameters) or "{}"
        raise Rejected(say("bad_arguments", tool=name, error=error, names=names)) from error
