"""The trees that replay has itself produced, from the run's base onward."""

from functools import partial

from korg.history.read.states import snapshot_of
from korg.history.runs import LAND
from korg.runtime.leader.attestation import attest, built_tree
from korg.runtime.leader.tape import Tape, tree_after
from korg.runtime.protocol.jobs import Build, Integrate
from korg.runtime.replay.record import Record
from korg.workspace.trees.merge import merge


class Lineage:
    def __init__(self, record: Record) -> None:
        self._record, self._store = record, record.store
        self._built = {record.base}
        # Where the last worker that ran in place left the project's folder.
        self._in_place = record.base

    def start_of(self, tape: Tape) -> str:
        return snapshot_of(tape.started).tree if tape.started.speculative else self._in_place

    def add(self, tape: Tape) -> None:
        """Only for a tape whose every step was reproduced or adopted."""
        start = self.start_of(tape)
        left = tree_after(tape.uses, start)
        if not tape.started.speculative:
            self._in_place = self._record.without_environment(left)
        elif isinstance(tape.job, Build | Integrate):
            self._built.add(built_tree(self._store, start, left, tape.uses))

    def explains(self, tape: Tape) -> bool:
        """Whether all the trees that the work was given are replay's own."""
        if not tape.started.speculative:
            return True
        parts = tape.job.parts if isinstance(tape.job, Integrate) else ()
        given = {self.start_of(tape), *(tree for p in parts for tree in (p.base, p.tree))}
        return all(tree in self._built or self._has_original_tests(tree) for tree in given)

    def is_merged_with_a_landing(self, tape: Tape) -> bool:
        """Whether it starts from a built tree, merged with the folder as another run left it."""
        record, start = self._record, self.start_of(tape)
        meanwhile = partial(record.ledger.find, after=record.prompt.seq, through=tape.started.seq)
        if not next(meanwhile(tool=LAND), None):
            return False
        folders = meanwhile(snapshot_of=record.ledger.id, newest_first=True)
        return any(
            merge(self._store, record.base, present, built).tree == start
            for present in (record.without_environment(snapshot_of(e).tree) for e in folders)
            for built in self._built
        )

    def _has_original_tests(self, tree: str) -> bool:
        return any(
            attest(self._store, self._record.base, built, check).tree_with_original_tests == tree
            for built in self._built
            for check in self._record.checks
        )
