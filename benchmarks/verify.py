"""The whole `korg verify` process: its time beside plain loops, and its memory as files grow."""

import hashlib
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from uuid import UUID

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from benchmarks.harness import KORG, Row, duration, in_turns, inputs, run, scratch
from benchmarks.ledgers import cached_project
from korg.ledger.canonical import ZERO_HASH, Json, canonical, entry_hash, preimage

EVENTS = 200_000
SIGNED_EVENTS = 100_000
# Enough that the smaller file, too, is shared among all the processes that korg will start.
AWKWARD_EVENTS = 60_000
MAX_MB = 150
MAX_GROWTH_MB = 10


def rows(scale: float) -> Iterator[Row]:
    events = round(EVENTS * scale)
    folder = inputs(f"unsigned-{events}", lambda to: _write(to / "journal", _calls(events)))
    yield _unsigned(folder / "journal", events)
    yield _memory("unsigned events", _calls, events, valid=True)
    awkward = "events that each have a new session, a gap and a problem"
    yield _memory(awkward, _awkward, round(AWKWARD_EVENTS * scale), valid=False)
    yield _signed(round(SIGNED_EVENTS * scale))


def _unsigned(path: Path, events: int) -> Row:
    korg, plain = in_turns(lambda: run(KORG, "verify", path), lambda: _plain_loop(path), runs=3)
    return Row(
        f"Verify {events:,} unsigned events of {path.stat().st_size / events / 1000:.1f} KB",
        f"{duration(korg)} ({plain / korg:.1f}x faster)",
        f"a loop of `json.loads`, `json.dumps` and `hashlib`: {duration(plain)}",
        "at least 3x faster",
        plain >= 3 * korg,
    )


def _plain_loop(path: Path) -> None:
    previous = ZERO_HASH
    with path.open("rb") as file:
        for line in file:
            event = json.loads(line)
            stored = event.pop("entry_hash")
            text = json.dumps(event, sort_keys=True, separators=(",", ":"))
            if (hashlib.sha256(text.encode()).hexdigest(), previous) != (
                stored,
                event["prev_hash"],
            ):
                raise RuntimeError(f"{path} is damaged")
            previous = stored


def _signed(events: int) -> Row:
    with cached_project(events) as project, scratch(project.home):
        # The baseline does not parse. It holds a sample, and goes round it.
        sample = [event.envelope for event in islice(project.ledger.find(), 1000)]
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(sample[0]["signer"]))
        signed = [(bytes.fromhex(event["event_sig"]), preimage(event)) for event in sample]
        total = project.ledger.prepare().seq

        def bare_checks() -> None:
            for number in range(total):
                key.verify(*signed[number % len(signed)])

        korg, bare = in_turns(lambda: run(KORG, "verify", cwd=project.root), bare_checks, runs=2)
    return Row(
        f"Verify a project's {events:,} events with every signature",
        f"{duration(korg)} ({korg / bare:.2f}x)",
        f"bare Ed25519 checks on one core: {duration(bare)}",
        "at most 0.8x",
        korg <= 0.8 * bare,
    )


def _memory(what: str, make: Callable[[int], Iterable[Json]], events: int, valid: bool) -> Row:
    peaks = []
    for size in (events, 10 * events):
        with tempfile.TemporaryDirectory(prefix="korg-bench-") as folder:
            _write(path := Path(folder, "journal"), make(size))
            verdict, peak = _verdict_and_peak(path)
        if (verdict["valid"], verdict["event_count"]) != (valid, size):
            raise RuntimeError(f"Wrong verdict: {verdict}")
        peaks.append(peak)
    small, large = peaks
    return Row(
        f"Memory of all processes to verify {10 * events:,} {what}",
        f"{large:.0f} MB",
        f"at {events:,} events: {small:.0f} MB",
        f"under {MAX_MB} MB, and within {MAX_GROWTH_MB} MB of that",
        0 < small < MAX_MB and large < min(MAX_MB, small + MAX_GROWTH_MB),
    )


def _verdict_and_peak(path: Path) -> tuple[Json, float]:
    """The sum of each process's peak resident megabytes, so shared pages count more than once."""
    peaks: dict[str, int] = {}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([KORG, "verify", "--json", path], stdout=output)
        own = str(process.pid)
        while process.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):
                for pid in [own, *Path(f"/proc/{own}/task/{own}/children").read_text().split()]:
                    if kilobytes := Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1:]:
                        peaks[pid] = int(kilobytes[0].split()[0])
            time.sleep(0.01)
        output.seek(0)
        return json.load(output), sum(peaks.values()) * 1024 / 1e6


def _write(path: Path, events: Iterable[Json]) -> None:
    previous, sessions = ZERO_HASH, dict[str, str]()
    with path.open("wb") as file:
        for event in events:
            session = event["metadata"]["tags"]["session"]
            event |= {"prev_hash": previous, "session_prev_hash": sessions.get(session, ZERO_HASH)}
            previous = sessions[session] = event["entry_hash"] = entry_hash(canonical(event))
            file.write(canonical(event) + b"\n")


def _calls(events: int) -> Iterator[Json]:
    """Edits in korg's envelope, from three sessions at a time. One in twenty is not ASCII."""
    rng = random.Random(events)
    ids = [str(UUID(int=rng.getrandbits(128))) for _ in range(1009)]
    for seq in range(1, events + 1):
        code = f'def rule_{seq}(tokens):\n    return tokens["{"→" if seq % 20 == 0 else "to"}"]\n'
        metadata = {
            "event_id": ids[seq % 1009],
            "correlation_id": ids[0],
            "campaign_id": ids[0],
            "causation_id": ids[(seq - 3) % 1009],
            "root_event_id": ids[seq // 300 % 1009],
            "actor_id": "korg:hook",
            "emitted_at": {"physical": 1_800_000_000_000 + seq, "logical": 0, "actor_id": 1},
            "branch_id": ids[1],
            "span_id": None,
            "speculative": False,
            "retry_count": 0,
            "tier": "Telemetry",
            "tags": {"session": f"claude-{seq // 300}-{seq % 3}"},
            "triggered_by": seq - 3 if seq > 3 else None,
        }
        body = {
            "event_type": "AgentToolCall",
            "timestamp": "2027-01-15T08:00:00.000000Z",
            "source_agent": "agent:claude-code@2.1",
            "tool_name": "Edit",
            "args": {"file_path": f"src/rules_{seq % 97}.py", "new_string": code * 2},
            "result": {"output": "Edited."},
            "payload_refs": [],
            "success": True,
            "duration_ms": seq % 900,
        }
        yield {"schema_version": "1.0", "seq_id": seq, "metadata": metadata, "event": body}


def _awkward(events: int) -> Iterator[Json]:
    """The worst case for all that the verifier must remember."""
    for number in range(1, events + 1):
        metadata = {"tags": {"session": f"session-{number}"}, "triggered_by": 2 * number - 1}
        yield {"seq_id": 2 * number, "metadata": metadata}
