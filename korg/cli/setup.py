"""`korg setup`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from korg.cli.context import settings_for, writing
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes
from korg.cli.output import agrees, can_ask, confirm, emit_json, err, out
from korg.errors import KorgError, Refusal
from korg.history.project.projects import may_be_project, project_at, project_root
from korg.home import korg_home
from korg.ledger.canonical import Json
from korg.text import count, one_line, printable, some

if TYPE_CHECKING:
    from korg.capture.setup.clients import Client
    from korg.capture.setup.edits import Edit
    from korg.capture.setup.health import Health

_DIFF_STYLES = {"+": "green", "-": "red"}


@dataclass
class Report:
    """The keys of `--json`."""

    root: str | None
    dry_run: bool
    changes: list[Json] = field(default_factory=list)
    hooks: list["Health"] = field(default_factory=list)
    snapshot: int | None = None
    unprotected: list[str] = field(default_factory=list)
    included: list[str] = field(default_factory=list)
    still_set_up: list[str] = field(default_factory=list)


def command(
    agent: Annotated[
        str | None,
        typer.Argument(metavar="[claude|codex|gemini]", help="Default: each one installed."),
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--global", help="Every project, not only this one.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Undo the set-up.")] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Record Claude Code, Codex or Gemini CLI here, so that you can rewind their work.

    It adds korg's hooks to the agent's own settings, and shows the change first.
    --yes also has Codex trust them, and protects the ignored files that it suggests.
    """
    from korg.capture.setup.clients import client_named, known_clients

    clients = [client_named(agent)] if agent else known_clients()
    setup = _Setup(project_root(GLOBAL.repo), everywhere, yes, dry_run, as_json)
    if remove:
        setup.remove(clients)
    else:
        setup.install(clients if agent else [each for each in clients if each.is_installed()])
    if dry_run:
        setup.say("Nothing was changed.")
    if as_json:
        emit_json(asdict(setup.report))
    if unwell := [each.client for each in setup.report.hooks if each.state != "ok"]:
        raise Refusal(
            f"korg will not record {some(unwell)} yet.",
            "`korg setup codex --yes` has Codex trust the hooks."
            if setup.trust_declined
            else "Mend the cause named above, and run `korg setup` again.",
        )


class _Setup:
    def __init__(
        self, root: Path, everywhere: bool, yes: bool, dry_run: bool, as_json: bool
    ) -> None:
        self.root, self.everywhere, self.yes, self.dry_run = root, everywhere, yes, dry_run
        self.report = Report(str(root) if may_be_project(root, korg_home()) else None, dry_run)
        self.console = err if as_json else out
        self.trust_declined = False

    def install(self, clients: list["Client"]) -> None:
        from korg.capture.setup.health import check
        from korg.capture.setup.plans import plan_install

        self._require_work(clients)
        plans = [plan_install(client, self.everywhere or None) for client in clients]
        self._propose([edit for plan in plans for edit in plan.edits])
        if self.dry_run:
            if any(client.name == "codex" for client in clients):
                self.say("Codex must also trust the hooks: korg would ask you first.")
            return
        for plan in plans:
            plan.apply()
        if self.report.root:
            self._enrol(clients)
        for client in clients:
            if client.name == "codex":
                self._trust(client)
            health = check(client, self.root, probing=True)
            self.report.hooks.append(health)
            style = "green" if health.state == "ok" else "red"
            self.say(f"{client.title}: hooks {health.state}; {health.detail}.", style)
        if all(each.state == "ok" for each in self.report.hooks):
            self.say("Start a new session. `korg log` shows its steps; `korg rewind` goes back.")

    def remove(self, clients: list["Client"]) -> None:
        from korg.capture.setup.plans import plan_withdrawal
        from korg.history.project.enrolment import withdraw

        withdrawals = [plan_withdrawal(c, None if self.everywhere else self.root) for c in clients]
        withdrawals = [each for each in withdrawals if each.has_effect()]
        if not withdrawals:
            self.say("There is no set-up to undo here.")
        self._propose([edit for each in withdrawals for edit in each.plan.edits])
        for each in withdrawals:
            client, staying = each.plan.client, [str(project.root) for project in each.staying]
            self.report.still_set_up = sorted({*self.report.still_set_up, *staying})
            if not self.dry_run:
                each.plan.apply()
                for project in each.leaving:
                    withdraw(project, client.name)
                if staying and each.plan.edits and client.name == "codex":
                    self._trust(client)
                self.say(f"{client.title} is no longer recorded here. The history is kept.")
            if staying:
                self.say(f"Its hooks stay for {some(staying)}; --remove --global takes them out.")

    def say(self, line: str, style: str | None = None) -> None:
        self.console.print(one_line(line), style=style)

    def _require_work(self, clients: list["Client"]) -> None:
        if not clients:
            raise Refusal(
                "Found none of Claude Code, Codex and Gemini CLI.",
                "Install one, or name it: `korg setup claude`. `korg proxy` records other agents.",
            )
        if self.report.root:
            # Bad settings must be refused before anything changes.
            settings_for(self.root)
        elif not self.everywhere:
            raise KorgError(
                f"{self.root} cannot be a project.",
                "Change to the project's folder, or record every project with --global.",
            )

    def _propose(self, edits: list["Edit"]) -> None:
        for edit in edits:
            self._show(edit)
        if edits and not self.dry_run:
            confirm(f"Change {count(len(edits), 'file')}?", yes=self.yes)
        self._note(edits)

    def _offer(self, edit: "Edit", question: str, apply: Callable[[], None]) -> bool:
        """Unlike the hooks, which were asked for, this is done only on a yes."""
        self._show(edit)
        if agreed := self.yes or (can_ask() and agrees(question)):
            apply()
            self._note([edit])
        return agreed

    def _show(self, edit: "Edit") -> None:
        note = " (new)" if edit.before is None else " (deleted)" if edit.after is None else ""
        self.say(f"{edit.path}{note}", "bold")
        for line in edit.diff():
            self.console.print(printable(line), style=_DIFF_STYLES.get(line[0], "dim"))

    def _note(self, edits: list["Edit"]) -> None:
        self.report.changes += [{"path": str(e.path), "diff": "\n".join(e.diff())} for e in edits]

    def _trust(self, client: "Client") -> None:
        from korg.capture.setup.plans import plan_trust

        try:
            plan = plan_trust(client)
        except KorgError as error:
            # The check that follows finds the hooks untrusted.
            self.say(f"{error.message} {error.hint}", "yellow")
            return
        for edit in plan.edits:
            self.say("Codex runs a hook, outside its sandbox, only once you trust it.")
            self.trust_declined = not self._offer(edit, "Trust korg's hooks in Codex?", plan.apply)

    def _enrol(self, clients: list["Client"]) -> None:
        from korg.capture.setup.protecting import plan_include, worth_protecting
        from korg.history.project.enrolment import enrol

        ignored, settings = self._snapshot(), settings_for(self.root).snapshot
        if paths := worth_protecting(self.root, ignored or [], settings):
            self.say(f"Ignored, so a rewind would not bring them back: {some(paths, 20)}", "yellow")
            edit = plan_include(self.root, paths, settings)
            if self._offer(edit, "Protect them too?", edit.apply):
                self.report.included, ignored = paths, self._snapshot()
                self.say("They are protected now.")
            else:
                self.say("They are not protected; --yes makes that change.")
        self.report.unprotected = ignored or []
        if ignored is not None:
            self.say(f"Took a snapshot of {self.root}.")
        if ignored:
            self.say(f"Ignored and not protected: {some(ignored)}")
        if project := project_at(self.root):
            for client in clients:
                enrol(project, client.name)

    def _snapshot(self) -> list[str] | None:
        """The ignored paths that it does not protect, or None if there is no room for one."""
        from korg.history.sessions.status import coverage

        with writing("setup") as (recorder, _), recorder.project.lock.held():
            if reason := recorder.look():
                self.say(f"Took no snapshot. {reason}")
                return None
            holder = recorder.ledger.last(snapshot_of=recorder.ledger.id)
            self.report.snapshot = holder.seq if holder else None
            return coverage(recorder.project).ignored
