"""The cockpit's routes whose fields or replies differ from those of the board's methods."""

from msgspec import Struct, field

from korg.board.board import Board, PageSize
from korg.board.shapes.ledger import Diff, Filter, Page
from korg.board.travel import Restore
from korg.history.control import MODES
from korg.history.record import Count
from korg.ledger.canonical import Json
from korg.text import one_line


class RowsWanted(Filter, frozen=True):
    before: Count | None = None
    limit: PageSize = 200


class Between(Struct):
    start: Count = field(name="from")
    to: Count | None = None


class CockpitRoutes:
    def __init__(self, board: Board) -> None:
        self._board = board

    def project(self) -> Json:
        board = self._board
        return {
            "root": one_line(str(board.root)),
            "tip": board.tip(),
            "mode": board.capabilities().mode,
            "modes": list(MODES),
            "running": board.running(),
        }

    def no_model(self) -> Json:
        return {"lines": self._board.no_model_notice()}

    def rows(self, given: RowsWanted) -> Page:
        return self._board.rows(given, given.before, given.limit)

    def diff(self, given: Between) -> Diff:
        return self._board.diff(given.start, given.to)

    def decide(self, request: Count, choice: str, text: str = "") -> Json:
        return {"seq": self._board.decide(request, choice, text)}

    def remark(self, session: str, text: str) -> Json:
        return {"seq": self._board.remark(session, text)}

    def rewind(
        self,
        seq: Count,
        before: bool = False,
        dry_run: bool = False,
        fingerprint: str | None = None,
    ) -> Struct:
        return _carry_out(self._board.rewind(seq, before), dry_run, fingerprint)

    def redo(self, dry_run: bool = False, fingerprint: str | None = None) -> Struct:
        return _carry_out(self._board.redo(), dry_run, fingerprint)

    def undo(
        self,
        seq: Count,
        session: bool = False,
        dry_run: bool = False,
        fingerprint: str | None = None,
    ) -> Struct:
        return _carry_out(self._board.undo(seq, session), dry_run, fingerprint)

    def restore(self, name: str, dry_run: bool = False, fingerprint: str | None = None) -> Struct:
        return _carry_out(self._board.rewind_to_checkpoint(name), dry_run, fingerprint)

    def resume(self, session: str) -> Json:
        return {"session": self._board.resume(session)}

    def campaign(
        self,
        task: str,
        mode: str | None = None,
        check: str | None = None,
        preview: bool = False,
        attended: bool = True,
    ) -> Json:
        return {"session": self._board.start(task, mode, check, preview, attended)}


def _carry_out(restore: Restore, dry_run: bool, fingerprint: str | None) -> Struct:
    return restore.preview() if dry_run else restore.apply(fingerprint)
