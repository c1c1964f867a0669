import json
import random
import re
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import UNSET

from korg.errors import KorgError
from korg.history import events
from korg.history.events import (
    Actor,
    AgentToolCall,
    AnyEvent,
    Body,
    Fields,
    FilesChanged,
    Gap,
    LandArgs,
    LedgerRewind,
    ModeSwitched,
    RestoreStarted,
    StepUndone,
    Unknown,
    WorkerJob,
    WorkerStarted,
    body_of,
    reading,
    restores,
    runs,
    steps,
    storage,
    tools,
)
from korg.history.events.fields import BODY_TYPES
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import canonical
from korg.ledger.events import Draft, Event
from korg.ledger.payload import pack
from korg.workspace.trees.snapshot import Change, Snapshot
from tests.ledger.stores import open_ledger
from tests.support.blobs import put_blob

ROOT = Path(__file__).parents[3]
SNAPSHOT = Snapshot("a" * 40, "b" * 40, "c" * 40)
VIEWS = [getattr(events, name) for name in dir(events) if re.search("(Args|Result)$", name)]
# The tools whose classes declare every member.
OWN_TOOLS = {
    "land": (events.LandArgs, events.LandResult),
    "exec": (events.ExecArgs, events.ToolResult),
    "sync_restore": (events.SyncRestoreArgs, events.ToolResult),
}


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "store").mkdir(mode=0o700)
    with closing(open_ledger(tmp_path / "store")) as ledger:
        yield ledger


def record(ledger, body):
    return ledger.append(Draft(body.TYPE, body.fields()))


def rebuilt(value):
    """Made again from the declared fields alone, as a writer would make it."""
    if isinstance(value, list):
        return [rebuilt(item) for item in value]
    if isinstance(value, dict):
        return {key: rebuilt(item) for key, item in value.items()}
    if not isinstance(value, Fields):
        return value
    members = {name: rebuilt(getattr(value, name)) for name in value.__struct_fields__}
    if isinstance(value, AgentToolCall) and value.tool in OWN_TOOLS and not value.imported:
        args, result = OWN_TOOLS[value.tool]
        members |= {"args": rebuilt(value.args_as(args))}
        members |= {"result": rebuilt(value.result_as(result))}
    return value if isinstance(value, WorkerJob) else type(value)(**members)


def assert_written_alike(event, ledger):
    body = rebuilt(body_of(event, ledger, exact=True))
    assert event.type == body.TYPE
    added = ("event_type", "timestamp", "redacted", "payload_refs")
    written, stored = (
        {key: item for key, item in fields.items() if key not in added}
        for fields in (pack(body.fields())[0], event.body)
    )
    assert canonical(written) == canonical(stored)


def test_the_events_of_released_stores_are_written_back_to_the_same_bytes(tmp_path):
    wanted = re.compile(r"/(ledger\.jsonl(\.texts)?$|blobs/)")
    for archive in ROOT.glob("tests/fixtures/**/*.tar.*"):
        with tarfile.open(archive) as tar:
            files = [member for member in tar if member.isfile() and wanted.search(member.name)]
            tar.extractall(tmp_path / archive.name, files)
    compared = 0
    for path in tmp_path.rglob("ledger.jsonl"):
        with closing(open_ledger(path.parent)) as ledger:
            for line in path.read_bytes().splitlines():
                event = ledger.texts.event(json.loads(line))
                if not event.absent and all(
                    ledger.blobs.path(r["sha256"]).exists() for r in event.body["payload_refs"]
                ):
                    assert_written_alike(event, ledger)
                    compared += 1
    assert compared


def test_the_example_session_is_written_back_to_the_same_bytes():
    lines = (ROOT / "examples/session.jsonl").read_bytes().splitlines()
    assert lines
    for line in lines:
        assert_written_alike(Event(json.loads(line)), None)


def test_every_documented_type_has_a_body():
    page = (ROOT / "docs/formats.md").read_text()
    first_cells = re.findall(r"^\| (`[A-Z][^|]*) \|", page, re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(first_cells))) == set(BODY_TYPES)


def test_null_stays_null_and_absent_stays_absent():
    entered = ModeSwitched("fast", None, [], UNSET)
    assert entered.fields() == {"mode": "fast", "previous": None, "capabilities": []}
    assert entered.replace(by=Actor.USER).fields()["by"] == "human:user"
    assert Gap("torn", changes=[]).fields() == {"reason": "torn", "changes": []}


def test_a_restore_holds_the_body_that_will_close_it(ledger):
    landing = AgentToolCall(Actor.APPLY, "land", LandArgs(candidate=7), {})
    record(ledger, RestoreStarted(SNAPSHOT, SNAPSHOT, landing))
    intent = RestoreStarted.last(ledger)
    assert intent.closing == landing
    assert intent.closing.args_as(LandArgs).candidate == 7

    event = record(ledger, intent.closing.replace(started=intent.event.seq, after=SNAPSHOT))
    assert (event.tool, event.args, event.started) == ("land", {"candidate": 7}, 2)


def test_a_value_of_a_higher_layer_is_kept_whole(ledger):
    job = {"type": "build", "task": "long " * 400, "package": {"id": "one"}, "files": ("a",)}
    record(ledger, WorkerStarted(WorkerJob.like(job), None, True))
    read = WorkerStarted.last(ledger).job
    assert (read.type, read.package.id) == ("build", "one")
    assert read.convert(dict) == job | {"files": ["a"]}


def test_safe_forms_and_blobs_are_read_back(ledger):
    name = "caf\udce9" + "x" * 1100
    changes = [Change(f"{name}{n}", "added", None, "d" * 40, None, "100644") for n in range(30)]
    args = {"path": name, "_ref": "mine", name: [0.5, 2**70], "text": "y" * 2000}
    event = record(ledger, AgentToolCall("agent:a", "Write", args, 0.25, changes=changes))
    assert event.body["payload_refs"]
    call = body_of(event, ledger)
    assert (call.args, call.result, call.changes) == (args, 0.25, changes)
    assert call.tool_args.path == name


def test_a_missing_blob_costs_only_its_own_field(ledger):
    result = {"output": "secret " * 400, "exit_code": 3}
    event = record(ledger, AgentToolCall("agent:a", "Bash", {}, result, False))
    [blob] = AnyEvent.of(event, ledger).payload_refs
    ledger.blobs.erase(blob.sha256)

    note = f"[Blob {blob.sha256[:12]} was forgotten.]"
    assert body_of(event, ledger).result == {"output": note, "exit_code": 3}
    assert body_of(event).tool_result.output == "[in a blob]"
    exact = AgentToolCall.of(event, ledger).tool_result
    assert exact.exit_code == 3
    with pytest.raises(MissingBlob):
        _ = exact.output


def test_code_that_acts_never_takes_a_lost_list_for_an_empty_one(ledger):
    event = record(ledger, StepUndone(list(range(1000)), Actor.CLI))
    assert body_of(event).undoes == []
    with pytest.raises(MissingBlob):
        _ = StepUndone.of(event, None).undoes
    with pytest.raises(KorgError, match="not a valid FilesChanged"):
        FilesChanged.of(event, ledger)


def test_a_foreign_event_keeps_the_fields_that_are_usable():
    flat = {"tool_name": "Bash", "args": {"cmd": "ls", "path": 4}, "duration_ms": "slow"}
    call = body_of(Event(flat | {"changes": [{"path": "a", "status": "added"}, 5]}))
    assert (call.agent, call.tool, call.success, call.duration_ms) == ("", "Bash", True, 0)
    assert (call.tool_args.main_argument(), call.tool_args.path) == ("ls", None)
    assert [change.path for change in call.changes] == ["a"]

    rewind = {"event_type": "LedgerRewind", "rewound_by": "someone", "reason": "why"}
    match body_of(Event(rewind | {"target_seq_id": 3})):
        case LedgerRewind(target_seq_id=3, by=by):
            assert by == "someone"
        case other:
            pytest.fail(repr(other))
    for foreign in (rewind, rewind | {"event_type": "CampaignStarted"}):
        body = body_of(Event(foreign))
        assert (type(body), body.reason) == (Unknown, "why")


def test_all_of_korgs_own_names_are_reserved():
    assert {"korg:sync", "korg:exec", "korg:leader", "korg:apply"} <= set(events.RESERVED_AGENTS)
    assert Actor.USER not in events.RESERVED_AGENTS


def test_no_json_makes_reading_raise(ledger):
    chance = random.Random(13)
    exported = [
        k
        for module in (reading, restores, runs, steps, storage, tools)
        for k in vars(module).values()
    ]
    classes = [k for k in exported if isinstance(k, type) and issubclass(k, Fields)]
    keys = sorted({key for kind in classes for key in kind.__struct_encode_fields__})
    keys += ["type", "fields", "prompt_tokens", "cached_tokens"]
    blobs = [f"sha256:{put_blob(ledger, data)}" for data in (b"\xff", b"[1,{}]", b'{"_int":"z"}')]
    scalars = [None, True, 0, -3, 0.5, 2**70, "", "ff", "\udcff", "llm_inference", "Gap"]

    def anything(depth):
        match chance.randrange(7 if depth else 2):
            case 0 | 1:
                return chance.choice(scalars)
            case 2:
                return [anything(depth - 1) for _ in range(chance.randrange(3))]
            case 3:
                return {chance.choice(["_float", "_int", "_str", "_pairs"]): anything(depth - 1)}
            case 4:
                named = chance.choice([*blobs, "sha256:" + "0" * 64, 7])
                return {"_ref": named, "json": chance.random() < 0.5}
        return {key: anything(depth - 1) for key in chance.sample(keys, 6)}

    def read_all(value):
        if isinstance(value, Fields):
            value.fields()
            value = [getattr(value, name) for name in value.__struct_fields__]
        for item in value if isinstance(value, list) else ():
            read_all(item)

    kinds = set()
    for name, kind in list(BODY_TYPES.items()) * 25 + [("AgentToolCall", AgentToolCall)] * 100:
        fields = {key: anything(3) for key in kind.__struct_encode_fields__}
        body = body_of(Event(fields | {"event_type": name}), chance.choice([ledger, None]))
        assert isinstance(body, Body)
        kinds.add(type(body))
        read_all([body, body.read_as(AnyEvent)])
        if isinstance(body, AgentToolCall):
            read_all([read(view) for read in (body.args_as, body.result_as) for view in VIEWS])
            read_all([body.usage, body.tool_args.main_argument()])
    assert {Unknown, AgentToolCall, LedgerRewind} <= kinds
