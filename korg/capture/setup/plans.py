"""What setting a client up, or undoing that, would change. Nothing is written before `apply`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from korg.capture.setup.clients import Client
from korg.capture.setup.edits import Edit, is_blank, read_text
from korg.capture.setup.entries import (
    all_entries,
    empty_places,
    hook_command,
    install,
    korg_entries,
    parse,
    require_readable,
    uninstall,
)
from korg.capture.setup.jsontext import JsonText
from korg.capture.setup.receipts import Receipt, drop_receipt, read_receipt, write_receipt
from korg.capture.setup.trust import Trust
from korg.errors import KorgError
from korg.history.project.enrolment import is_enrolled
from korg.history.project.projects import Project, store_paths


@dataclass(frozen=True)
class SetupPlan:
    client: Client
    edits: list[Edit]
    receipt: Receipt
    removes: bool = False

    def apply(self) -> None:
        if not self.removes:
            write_receipt(self.client, self.receipt)
        for edit in self.edits:
            edit.apply()
        if self.removes:
            drop_receipt(self.client)
            if self.receipt.made_folder:
                # It stays once the client has put anything in it.
                with suppress(OSError):
                    self.client.settings.parent.rmdir()


@dataclass(frozen=True)
class Withdrawal:
    plan: SetupPlan
    leaving: list[Project]
    staying: list[Project]

    def has_effect(self) -> bool:
        return bool(self.plan.edits or self.leaving or self.plan.receipt.everywhere)


def plan_install(client: Client, everywhere: bool | None) -> SetupPlan:
    """With `everywhere` None, hooks that record every project go on doing so."""
    before, receipt = read_text(client.settings), read_receipt(client)
    settings = parse(client, before)
    require_readable(client, settings)
    present = korg_entries(client, settings)
    if not present:
        receipt.empty = {}
        receipt.made_folder = not client.settings.parent.exists()
        _note_if_blank(receipt, client.settings, before)
    receipt.empty |= empty_places(client, settings)
    if everywhere is None:
        everywhere = receipt.everywhere or any(entry.is_global for entry in present)
    receipt.everywhere = everywhere
    install(client, settings, hook_command(client, everywhere), receipt.empty)
    edits = [Edit(client.settings, before, str(settings))]
    return SetupPlan(client, _with_trust(client, receipt, edits, settings), receipt)


def plan_removal(client: Client) -> SetupPlan:
    before, receipt = read_text(client.settings), read_receipt(client)
    if receipt == Receipt() and "korg" not in (before or ""):
        # A fault in settings that korg never changed must not hold up the other clients.
        return SetupPlan(client, [], receipt, removes=True)
    settings = parse(client, before)
    edits = [Edit(client.settings, before, before)]
    if korg_entries(client, settings):
        uninstall(client, settings, receipt.empty)
        was = receipt.blank.get(client.settings.name, before)
        after = was if str(settings) == str(parse(client, was)) else str(settings)
        edits = [Edit(client.settings, before, after)]
    return SetupPlan(client, _with_trust(client, receipt, edits, settings), receipt, removes=True)


def plan_trust(client: Client) -> SetupPlan:
    """Starts Codex, once the hooks are in its settings, unless korg knows them to be trusted."""
    receipt = read_receipt(client)
    entries = korg_entries(client, parse(client, read_text(client.settings)))
    trust = Trust(client, receipt)
    if not all(map(trust.is_trusted, entries)):
        trust.learn_hashes(entries)
        # With the hashes, `korg status` can tell when the user has trusted them in Codex.
        write_receipt(client, receipt)
        # Codex may have written to its own settings.
        trust = Trust(client, receipt)
        trust.grant(entries)
    edit = trust.edit()
    if edit.before is None or is_blank(edit.before):
        _note_if_blank(receipt, edit.path, edit.before)
    return SetupPlan(client, [edit] if edit else [], receipt)


def plan_withdrawal(client: Client, root: Path | None) -> Withdrawal:
    """From one project, or with None from all. The hooks stay while another project needs them."""
    projects = _enrolled(client)
    leaving = [each for each in projects if root in (None, each.root)]
    staying = [each for each in projects if each not in leaving and each.root.is_dir()]
    if not staying:
        return Withdrawal(plan_removal(client), leaving, [])
    receipt = read_receipt(client)
    # Hooks that record every project would go on recording this one.
    plan = plan_install(client, False) if receipt.everywhere else SetupPlan(client, [], receipt)
    return Withdrawal(plan, leaving, staying)


def _enrolled(client: Client) -> list[Project]:
    projects = []
    for path in store_paths():
        with suppress(KorgError, FileNotFoundError):
            projects.append(Project(path))
    return [each for each in projects if each.attached and is_enrolled(each, client.name)]


def _note_if_blank(receipt: Receipt, path: Path, text: str | None) -> None:
    receipt.blank.pop(path.name, None)
    if text is None or is_blank(text):
        receipt.blank[path.name] = text


def _with_trust(client: Client, receipt: Receipt, edits: list[Edit], after: JsonText) -> list[Edit]:
    if client.name == "codex":
        trust, before = Trust(client, receipt), parse(client, edits[0].before)
        removed, moves = [], []
        waiting = list(all_entries(after))
        for old in all_entries(before):
            # Entries keep their order within an event, and of korg's only the first can stay.
            alike = (n for n in waiting if n.event == old.event)
            new = next((n for n in alike if n.is_korgs(client) == old.is_korgs(client)), None)
            if new:
                waiting.remove(new)
                moves.append((old, new))
            else:
                removed.append(old)
        trust.follow(removed, moves)
        edits = [*edits, trust.edit()]
    return [edit for edit in edits if edit]
