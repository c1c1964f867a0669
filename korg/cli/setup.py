"""`korg setup`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import to_builtins

from korg.agents.protocol import Agent
from korg.agents.registry import agent_named, agents_with
from korg.agents.setup.edits import Edit
from korg.capture.setup import Health, SetupPlan, check, plan_install, plan_trust, plan_withdrawal
from korg.cli.context import settings_for, show_unaccepted, writing
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes, argument, flag
from korg.cli.output import agrees, can_ask, confirm, emit_json, err, out
from korg.errors import KorgError, Refusal
from korg.history.project import (
    enrol,
    forget_set_up,
    may_be_project,
    project_root,
    was_set_up,
    withdraw,
)
from korg.history.sessions import coverage
from korg.home import korg_home
from korg.ledger.canonical import Json
from korg.settings import ACCEPT_FLAG, accept, load_settings
from korg.text import count, listed, one_line, printable, some

if TYPE_CHECKING:
    from korg.history.record import Recorder

_SECONDS_IN_FRONT = 3
_NAMES = [agent.name for agent in agents_with("setup")]
_DIFF_STYLES = {"+": "green", "-": "red"}


@dataclass
class Report:
    """The keys of `--json`."""

    root: str | None
    dry_run: bool
    changes: list[Json] = field(default_factory=list)
    hooks: list[Health] = field(default_factory=list)
    snapshot: int | None = None
    unprotected: list[str] = field(default_factory=list)
    included: list[str] = field(default_factory=list)
    still_set_up: list[str] = field(default_factory=list)
    accepted: dict[str, str] = field(default_factory=dict)


def command(
    names: list[str] | None = argument(
        "[AGENT]...", f"{listed(_NAMES, 'or')}. Default: offer those installed."
    ),
    everywhere: bool = flag("--global", "Every project, not only this one."),
    remove: bool = flag("--remove", "Undo the set-up."),
    accepting: bool = flag(ACCEPT_FLAG, "Only accept the project's korg.toml."),
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Record coding agents here, so that you can rewind their work.

    It adds korg's hooks to each agent's own settings, and shows the change first.
    --yes also has the agent trust them.
    """
    clients = [agent_named(name, "setup") for name in dict.fromkeys(names or [])]
    setup = _Setup(everywhere, yes, dry_run, as_json)
    if accepting and (names or everywhere or remove):
        raise KorgError(
            f"{ACCEPT_FLAG} sets up no agent.", f"Run `korg setup {ACCEPT_FLAG}` alone."
        )
    if accepting:
        setup.accept_settings()
    elif remove:
        setup.remove(clients)
    else:
        setup.install(clients)
    if dry_run:
        setup.say("Nothing was changed.")
    if as_json:
        emit_json(to_builtins(setup.report))
    if unwell := [each.client for each in setup.report.hooks if each.state != "ok"]:
        raise Refusal(
            f"korg will not record {some(unwell)} yet.",
            f"`korg setup {declined.name} --yes` has {declined.title} trust the hooks."
            if (declined := setup.trust_declined)
            else "Mend the cause named above, and run `korg setup` again.",
        )


class _Setup:
    def __init__(self, everywhere: bool, yes: bool, dry_run: bool, as_json: bool) -> None:
        self.root = root = project_root(GLOBAL.repo)
        self.everywhere, self.yes, self.dry_run = everywhere, yes, dry_run
        self.report = Report(str(root) if may_be_project(root, korg_home()) else None, dry_run)
        self.console = err if as_json else out
        self.trust_declined: Agent | None = None

    def install(self, named: list[Agent]) -> None:
        """Sets up the agents that were named, or else those that the user picks."""
        clients = named or [a for a in agents_with("setup") if a.setup.is_client_installed()]
        self._require_work(clients)
        if not named:
            self.say(f"Found {listed([each.title for each in clients], 'and')}.")
            clients = self._picked(clients, "Record")
        plans = self._plans(clients)
        clients = [plan.agent for plan in plans]
        self._propose([edit for plan in plans for edit in plan.edits])
        if self.dry_run:
            for client in (each for each in clients if each.setup.needs_trust):
                self.say(f"{client.title} must also trust the hooks: korg would ask you first.")
            return
        for plan in plans:
            plan.apply()
        if self.report.root:
            self._enrol(clients)
        for client in clients:
            if client.setup.needs_trust:
                self._trust(client)
            self._report(client, check(client, self.root, probing=True))
        if all(each.state == "ok" for each in self.report.hooks):
            self.say("Start a new session. `korg log` shows its steps; `korg rewind` goes back.")

    def remove(self, named: list[Agent]) -> None:
        """Stops recording the agents that were named, or else those that the user picks."""
        clients = named or agents_with("setup")
        plans = [plan_withdrawal(c, None if self.everywhere else self.root) for c in clients]
        plans = [
            plan
            for plan in plans
            if plan.edits
            or plan.leaving
            or plan.receipt.everywhere
            or was_set_up(self.root, plan.agent.name) == self.root
        ]
        if not plans:
            self.say("There is no set-up to undo here.")
        elif not named:
            picked = self._picked([plan.agent for plan in plans], "Stop recording")
            plans = [plan for plan in plans if plan.agent in picked]
        self._propose([edit for plan in plans for edit in plan.edits])
        for plan in plans:
            client, staying = plan.agent, [str(project.root) for project in plan.staying]
            self.report.still_set_up = sorted({*self.report.still_set_up, *staying})
            if not self.dry_run:
                plan.apply()
                for project in plan.leaving:
                    withdraw(project, client.name)
                forget_set_up(None if self.everywhere else self.root, client.name)
                if staying and plan.edits and client.setup.needs_trust:
                    self._trust(client)
                self.say(f"{client.title} is no longer recorded here. The history is kept.")
            if staying:
                self.say(f"Its hooks stay for {some(staying)}; --remove --global takes them out.")

    def accept_settings(self) -> None:
        settings = load_settings(self.root)
        if not settings.unaccepted.ignored:
            self.say("The project has no settings that wait to be accepted.")
            return
        show_unaccepted(settings)
        if not self.dry_run:
            confirm("Accept these settings?", yes=self.yes)
            accept(settings)
            self.report.accepted = dict(settings.unaccepted.shown)
            self.say("Accepted. korg asks again if they change.")

    def say(self, line: str, style: str | None = None) -> None:
        self.console.print(one_line(line), style=style)

    def _require_work(self, clients: list[Agent]) -> None:
        if not clients:
            raise Refusal(
                "Found none of the agents that korg can set up.",
                f"Install one, or name it after `korg setup`: {listed(_NAMES, 'or')}. "
                "`korg proxy` records other agents.",
            )
        if self.report.root:
            # Bad settings must be refused before anything changes.
            settings_for(self.root, asking=not (self.yes or self.dry_run))
        elif not self.everywhere:
            raise KorgError(
                f"{self.root} cannot be a project.",
                "Change to the project's folder, or record every project with --global.",
            )

    def _picked(self, agents: list[Agent], verb: str) -> list[Agent]:
        """On a terminal, asks about each of several agents."""
        if len(agents) == 1 or self.yes or self.dry_run or not can_ask():
            return agents
        picked = [a for a in agents if agrees(f"{verb} {a.title}?", default=True)]
        if not picked:
            raise Refusal("Nothing was changed.")
        return picked

    def _plans(self, clients: list[Agent]) -> list[SetupPlan]:
        """One agent's unusable settings are reported, and do not hold up the others."""
        plans = []
        for client in clients:
            try:
                plan = plan_install(client, self.everywhere or None)
                for edit in plan.edits:
                    edit.require_writable()
                plans.append(plan)
            except KorgError as error:
                if len(self.report.hooks) == len(clients) - 1:
                    raise
                self._report(client, Health(client.name, "failing", error.message.rstrip(".")))
        return plans

    def _report(self, client: Agent, health: Health) -> None:
        self.report.hooks.append(health)
        style = "green" if health.state == "ok" else "red"
        self.say(f"{client.title}: hooks {health.state}; {health.detail}.", style)

    def _propose(self, edits: list[Edit]) -> None:
        for edit in edits:
            self._show(edit)
        if edits and not self.dry_run:
            confirm(f"Change {count(len(edits), 'file')}?", yes=self.yes)
        self._note(edits)

    def _offer(self, edit: Edit, question: str, apply: Callable[[], None]) -> bool:
        """Shows an edit that the user did not ask for, and makes it only on a yes."""
        self._show(edit)
        if agreed := self.yes or (can_ask() and agrees(question)):
            apply()
            self._note([edit])
        return agreed

    def _show(self, edit: Edit) -> None:
        note = " (new)" if edit.before is None else " (deleted)" if edit.after is None else ""
        self.say(f"{edit.path}{note}", "bold")
        for line in edit.diff():
            self.console.print(printable(line), style=_DIFF_STYLES.get(line[0], "dim"))

    def _note(self, edits: list[Edit]) -> None:
        self.report.changes += [{"path": str(e.path), "diff": "\n".join(e.diff())} for e in edits]

    def _trust(self, client: Agent) -> None:
        try:
            plan = plan_trust(client)
        except KorgError as error:
            # The check that follows finds the hooks untrusted.
            self.say(f"{error.message} {error.hint}", "yellow")
            return
        for edit in plan.edits:
            self.say(f"{client.title} runs a hook, outside its sandbox, only once you trust it.")
            if not self._offer(edit, f"Trust korg's hooks in {client.title}?", plan.apply):
                self.trust_declined = client

    def _enrol(self, clients: list[Agent]) -> None:
        """The agents are enrolled first, so that they are recorded even after Ctrl-C."""
        goes_on = "The first snapshot takes a while. It goes on if you press Ctrl-C."
        with writing("setup") as (recorder, _):
            for client in clients:
                enrol(recorder.project, client.name)
            recorder.store_ahead(_SECONDS_IN_FRONT, lambda: self.say(goes_on))
            self._snapshot(recorder)

    def _snapshot(self, recorder: "Recorder") -> None:
        with recorder.project.lock.held():
            if reason := recorder.look():
                self.say(f"Took no snapshot. {reason}")
                return
            holder = recorder.ledger.last(snapshot_of=recorder.ledger.folder_id)
            self.report.snapshot = holder.seq if holder else None
            covered = coverage(recorder.project)
        self.report.included = covered.private
        self.report.unprotected = [*covered.ignored, *sorted(covered.skipped)]
        self.say(f"Took a snapshot of {self.root}.")
        if covered.private:
            self.say(f"Ignored, and protected all the same: {some(covered.private)}")
        if covered.skipped:
            self.say(f"Not protected: {some(covered.reasons())}", "yellow")
