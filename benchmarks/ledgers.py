"""Long ledgers, for the benchmarks that need one.

One turn of an agent is recorded for real, with its snapshots and blobs. Its events are then
repeated in new sessions, each with ids, times, texts, hashes and a signature of its own.
"""

import random
from collections.abc import Iterator
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from uuid import UUID

from benchmarks.harness import inputs
from korg.history.events import Actor
from korg.history.project.projects import Project
from korg.history.project.stores import open_project
from korg.history.record.calls import Call, EventContext
from korg.history.record.recorder import recording
from korg.ledger import clock
from korg.ledger.canonical import ZERO_HASH, canonical, entry_hash
from korg.ledger.events import INFERENCE, TEXTS, Event
from korg.ledger.head import Head
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.texts import conceal
from korg.settings import SnapshotSettings

AGENT = "agent:claude-code@2.1"
TURNS_PER_SESSION = 20
BATCH = 5000


def cached_project(events: int) -> Project:
    """A project with at least so many events, in the `KORG_HOME` that is its `home`."""

    def make(folder: Path) -> None:
        (root := folder / "project").mkdir()
        (root / "app.py").write_text("print('hello')\n")
        with open_project(root, folder / "home") as project:
            long_ledger(project, events)

    folder = inputs(f"ledger-{events}", make)
    return open_project(folder / "project", folder / "home")


def long_ledger(project: Project, events: int) -> None:
    """Fill the ledger to about so many events, in whole turns. The folder ends as it began."""
    ledger, turn = project.ledger, _record_turn(project)
    key, tip = SigningKey.load(key_path(project.home)), turn[-1]
    turns = max(-((tip.seq - events) // len(turn)), 0)
    with ledger.lock.held():
        repeats = islice(_repeated(turn, key, ledger.texts.size()), turns * len(turn))
        while batch := list(islice(repeats, BATCH)):
            written, texts = zip(*batch, strict=True)
            ledger.texts.append(b"".join(texts))
            ledger.write(*written)
            tip = written[-1]
        Head.sign(key, ledger.id, tip.seq, tip.hash).write(project.path / "head.json")


def _record_turn(project: Project) -> list[Event]:
    scratch = project.root / "try_the_parser.py"
    code = "from app import parse\n\nprint(parse('1 + 2'))\n"
    listing = "".join(f"{n:4}\tdef rule_{n}(tokens): return tokens[{n}]\n" for n in range(80))
    with recording(project, SnapshotSettings(), "claude-first", Actor.CLI) as recorder:
        prompt = recorder.prompt("The parser drops the last token. Find out why.")

        def asked(tool: str, args: dict[str, str]) -> Call:
            usage = {"model": "claude-sonnet-4-5", "prompt_tokens": 18250}
            think = Call(AGENT, INFERENCE, usage, EventContext(prompt.seq), f"reply:{tool}")
            reply = recorder.call(think, {"text": f"Next: {tool}.", "completion_tokens": 96})
            return Call(AGENT, tool, args, EventContext(reply.seq), f"call:{tool}")

        recorder.call(asked("Read", {"file_path": "app.py"}), {"output": listing}, duration_ms=4)
        step = recorder.start(asked("Write", {"file_path": scratch.name, "content": code}))
        scratch.write_text(code)
        recorder.finish(step, {"output": "File created."}, True, 9)
        command = f"python {scratch.name} && rm {scratch.name}"
        step = recorder.start(asked("Bash", {"command": command}))
        scratch.unlink()
        recorder.finish(step, {"exit_code": 0, "output": "['1', '+']\n"}, True, 310)
    return list(project.ledger.find(after=prompt.seq - 1))


def _repeated(turn: list[Event], key: SigningKey, offset: int) -> Iterator[tuple[Event, bytes]]:
    """Each event with its texts, which go in the file of texts from `offset` on."""
    bits = random.Random(turn[-1].hash).getrandbits
    previous, began = turn[-1].hash, clock.now()
    physical, logical = turn[-1].metadata["emitted_at"]["physical"] + 1, count()
    for number in count():
        if number % TURNS_PER_SESSION == 0:
            session, in_session = f"claude-{UUID(int=bits(128), version=4)}", ZERO_HASH
        shift, salt = (number + 1) * len(turn), f"{bits(96):024x}"
        timestamp = clock.rfc3339(began + timedelta(microseconds=number))
        ids = {model.seq: str(UUID(int=bits(128), version=4)) for model in turn}
        for model in turn:
            seq, parent, source_id = model.seq, model.parent, model.tag("source_id")
            body, openings = conceal(model.body | {"timestamp": timestamp})
            if started := model.started:
                body["started"] = started + shift
            metadata = model.metadata | {
                "event_id": ids[seq],
                "triggered_by": parent and parent + shift,
                "causation_id": parent and ids[parent],
                "root_event_id": ids[turn[0].seq],
                "emitted_at": {"physical": physical, "logical": next(logical), "actor_id": 1},
                "tags": {"session": session, "source_id": f"{source_id or 'prompt'}:{salt}"},
            }
            envelope = {
                "schema_version": "1.0",
                "seq_id": seq + shift,
                "event": body,
                "metadata": metadata,
                "signer": key.public,
                "prev_hash": previous,
                "session_prev_hash": in_session,
            }
            if texts := b"\n".join([b"", *openings]):
                envelope[TEXTS] = [offset, len(texts)]
                offset += len(texts)
            signed = canonical(envelope)
            previous = in_session = entry_hash(signed)
            yield Event(envelope | {"entry_hash": previous, "event_sig": key.sign(signed)}), texts
