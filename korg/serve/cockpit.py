"""The board's views and actions, as the cockpit asks for them."""

from dataclasses import asdict

from msgspec import Struct, field

from korg.board.board import Board
from korg.board.shapes.ledger import Filter
from korg.history.record import Count
from korg.ledger.canonical import Json
from korg.serve.journal import Limit
from korg.text import one_line


class RowsWanted(Struct):
    session: str | None = None
    text: str = ""
    failed: bool = False
    changes: bool = False
    abandoned: bool = False
    before: Count | None = None
    limit: Limit = 200


class InSession(Struct):
    session: str | None = None


class AtSeq(Struct):
    seq: Count


class FileAtSeq(AtSeq):
    path: str


class Between(Struct):
    start: Count = field(name="from")
    to: Count | None = None


# An action refuses a field that it does not know: a misspelt dry_run must not rewind.
class Action(Struct, forbid_unknown_fields=True):
    pass


class Answer(Action):
    request: Count
    choice: str
    text: str = ""


class Redo(Action, kw_only=True):
    dry_run: bool = False
    fingerprint: str | None = None


class Rewind(Redo):
    seq: Count
    before: bool = False


class Undo(Redo):
    seq: Count
    session: bool = False


class Restore(Redo):
    name: str


class Checkpoint(Action):
    name: str
    seq: Count


class Fork(Action):
    seq: Count
    folder: str


class Campaign(Action):
    task: str
    mode: str | None = None
    check: str | None = None
    preview: bool = False
    attended: bool = True


class CockpitRoutes:
    def __init__(self, board: Board) -> None:
        self._board = board

    def project(self) -> Json:
        board, capabilities = self._board, self._board.capabilities()
        return {
            "root": one_line(str(board.root)),
            "tip": board.tip(),
            "mode": capabilities.mode,
            "modes": capabilities.modes,
            "running": board.running(),
        }

    def rows(self, given: RowsWanted) -> Json:
        wanted = Filter(given.session, given.text, given.failed, given.changes, given.abandoned)
        return asdict(self._board.rows(wanted, given.before, given.limit))

    def sessions(self) -> list[Json]:
        return [asdict(session) for session in self._board.sessions()]

    def swarm(self, given: InSession) -> Json:
        return asdict(self._board.swarm(given.session))

    def chain(self) -> Json:
        return asdict(self._board.chain())

    def detail(self, given: AtSeq) -> Json:
        return asdict(self._board.detail(given.seq))

    def diff(self, given: Between) -> Json:
        return asdict(self._board.diff(given.start, given.to))

    def files(self, given: AtSeq) -> Json:
        return asdict(self._board.files(given.seq))

    def file(self, given: FileAtSeq) -> Json:
        return asdict(self._board.file(given.seq, given.path))

    def blame(self, given: FileAtSeq) -> Json:
        return asdict(self._board.blame(given.seq, given.path))

    def checkpoints(self) -> list[Json]:
        return [asdict(checkpoint) for checkpoint in self._board.checkpoints()]

    def decide(self, given: Answer) -> Json:
        return {"seq": self._board.decide(given.request, given.choice, given.text)}

    def rewind(self, given: Rewind) -> Json:
        if given.dry_run:
            return asdict(self._board.preview(given.seq, given.before))
        return asdict(self._board.rewind(given.seq, given.before, given.fingerprint))

    def redo(self, given: Redo) -> Json:
        if given.dry_run:
            return asdict(self._board.preview_redo())
        return asdict(self._board.redo(given.fingerprint))

    def undo(self, given: Undo) -> Json:
        if given.dry_run:
            return asdict(self._board.preview_undo(given.seq, given.session))
        return asdict(self._board.undo(given.seq, given.session, given.fingerprint))

    def checkpoint(self, given: Checkpoint) -> Json:
        return asdict(self._board.checkpoint(given.name, given.seq))

    def restore(self, given: Restore) -> Json:
        if given.dry_run:
            return asdict(self._board.preview_checkpoint(given.name))
        return asdict(self._board.restore_checkpoint(given.name, given.fingerprint))

    def fork(self, given: Fork) -> Json:
        return asdict(self._board.fork(given.seq, given.folder))

    def campaign(self, given: Campaign) -> Json:
        start = self._board.start
        return {
            "session": start(given.task, given.mode, given.check, given.preview, given.attended)
        }
