"""korg's hooks in Codex's `hooks.json`, and the trust that Codex needs to run them."""

from korg.agents.codex.trust import Trust
from korg.agents.setup.edits import Edit, is_blank, read_text
from korg.agents.setup.hook_file import HookEntry, HookFile, Obstacle, all_entries, switched_off
from korg.agents.setup.hook_line import is_korgs
from korg.agents.setup.protocol import Receipt
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_object
from korg.text import some


class CodexSetup(HookFile):
    file = "hooks.json"
    needs_trust = True

    def timeout(self, event: str) -> int:
        # Codex allows no more at the end of a session, and warns of an entry that asks for it.
        return 3 if event == "SessionEnd" else super().timeout(event)

    def install(self, command: str, receipt: Receipt) -> list[Edit]:
        return self._with_trust(super().install(command, receipt)[0], receipt)

    def remove(self, receipt: Receipt) -> list[Edit]:
        return self._with_trust(super().remove(receipt)[0], receipt)

    def obstacle(self, settings: Json, entries: list[HookEntry], receipt: Receipt) -> Obstacle:
        trust = Trust(self.path, receipt)
        if as_object(trust.config.get("features")).get("hooks") is False:
            return switched_off("features.hooks", trust.path)
        if off := [entry.event for entry in entries if not trust.is_enabled(entry)]:
            return "failing", f"`enabled = false` in {trust.path} switches off {some(off)}"
        if not all(map(trust.is_trusted, entries)):
            return "untrusted", "Codex skips hooks that are not trusted, or have changed since"
        return None

    def trust(self, receipt: Receipt) -> list[Edit]:
        entries = self.korg_entries(self.parse(read_text(self.path)))
        trust = Trust(self.path, receipt)
        if not all(map(trust.is_trusted, entries)):
            trust.learn_hashes(entries)
            # Codex may have written to its own settings.
            trust = Trust(self.path, receipt)
            trust.grant(entries)
        edit = trust.edit()
        if edit.before is None or is_blank(edit.before):
            receipt.note_if_blank(edit.path, edit.before)
        return [edit]

    def _with_trust(self, edit: Edit, receipt: Receipt) -> list[Edit]:
        """`edit` of the hooks, and the edit with which their trust follows them as they move."""
        trust, removed, moves = Trust(self.path, receipt), [], []
        waiting = list(all_entries(self.parse(edit.after)))
        for old in all_entries(self.parse(edit.before)):
            # Entries keep their order within an event, and of korg's only the first can stay.
            if new := next((each for each in waiting if self._kind(each) == self._kind(old)), None):
                waiting.remove(new)
                moves.append((old, new))
            else:
                removed.append(old)
        trust.follow(removed, moves)
        return [edit, trust.edit()]

    def _kind(self, entry: HookEntry) -> tuple[str, bool]:
        return entry.event, is_korgs(entry.command, self.agent.name)
