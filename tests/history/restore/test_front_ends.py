"""The CLI, both dashboards, MCP and Python get the same rules from the restore flow."""

from contextlib import contextmanager, nullcontext

import pytest

from korg import open_project
from korg.board import Board
from korg.board.source import Source
from korg.errors import Refusal
from korg.history.read.authors import author_of
from korg.history.read.interrupted import interrupted_restore
from korg.serve.mcp.tools import RewindArguments, Tools
from tests.history.recordings import killed, step
from tests.support.folders import write
from tests.support.serving import serving

ACTORS = {
    "cli": "korg:cli",
    "tui": "korg:dashboard",
    "cockpit": "korg:dashboard",
    "mcp": "korg:mcp",
    "python": "korg:api",
}


@contextmanager
def front_end(name, folder, korg):
    """Gives a function that runs a verb, and that expects a refusal if it is told its words."""

    def through(target):
        def run(verb, *seq, refusal=None):
            with pytest.raises(Refusal, match=refusal) if refusal else nullcontext():
                asked = getattr(target, verb)(*seq)
                if name == "tui":
                    asked.apply()

        return run

    def cli(verb, *seq, refusal=None):
        flags = ["--seq"] if verb == "rewind" else []
        assert (refusal or "") in korg(verb, *flags, *seq, code=int(bool(refusal))).stderr

    def post(verb, *seq, refusal=None):
        body = {"seq": seq[0]} if seq else {}
        answer = served.post(f"/api/{verb}", body, 409 if refusal else 200)
        assert (refusal or "") in answer.get("error", "")

    if name == "cli":
        yield cli
    elif name == "cockpit":
        with serving(folder) as served:
            yield post
    elif name == "mcp":
        source = Source(folder)
        yield lambda _, seq: Tools(source, allow_rewind=True).korg_rewind(RewindArguments(seq))
        source.close()
    else:
        with Board(folder) if name == "tui" else open_project(folder) as target:
            yield through(target)


@pytest.mark.parametrize("name", ACTORS)
def test_every_front_end_keeps_the_same_rules(name, folder, recorder, korg):
    ledger = recorder.ledger
    old, new = (step(recorder, {"a": text, "b": text}).seq for text in "12")

    def crash():
        imports = "from korg.workspace.restore.writer import Writer\ndie_at(Writer, '_replace', 2)"
        killed(folder, f"{imports}\nwith session(folder) as r:\n rewind_to(r, {old})")

    def check(kind, texts):
        event = ledger.last()
        signed = event.body.get("by") or author_of(ledger, event).agent
        assert (event.type, signed, event.recorded_by) == (kind, ACTORS[name], ACTORS[name])
        assert "".join(path.read_text() for path in sorted(folder.iterdir())) == texts
        assert interrupted_restore(recorder.project) is None

    with front_end(name, folder, korg) as run:
        crash()
        # MCP offers only the rewind.
        if name == "mcp":
            run("rewind", old)
            check("LedgerRewind", "11")
            return
        run("undo", new, refusal="was interrupted")
        run("redo")
        check("RestoreUndone", "22")
        crash()
        run("rewind", new)
        check("LedgerRewind", "22")
        run("rewind", old)
        write(folder, {"a": "3", "c": "3"})
        run("redo", refusal="conflicts with later work in 1 path")
        write(folder, {"a": "1"})
        run("redo")
        check("LedgerRewind", "223")
        run("undo", new)
        check("StepUndone", "113")
