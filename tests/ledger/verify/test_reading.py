import json

import pytest

from korg.errors import KorgError
from korg.ledger.reading import MAX_DEPTH, MAX_JSON_BYTES, read_events
from korg.ledger.verify.files import verify_file
from tests.ledger.verify.chains import certificate, chain, dumps, flat, ledger, lines, receipt, save

EVENTS = ledger()
SHAPES = {
    "lines": (lines(EVENTS), EVENTS),
    "one line": (lines(EVENTS[:1]), EVENTS[:1]),
    "raw unicode": ("\n".join(json.dumps(e, ensure_ascii=False) for e in EVENTS), EVENTS),
    "array": (json.dumps(EVENTS, indent=2), EVENTS),
    "compact array": (dumps(EVENTS), EVENTS),
    "array with an event a line": ("[\n" + ",\n".join(map(dumps, EVENTS)) + "\n]", EVENTS),
    "array of one": (f"[\n{dumps(EVENTS[0])}\n]", EVENTS[:1]),
    "certificate": (json.dumps(certificate(), indent=2), flat(3)),
    "compact receipt": (dumps(receipt()), flat(3)),
}
SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\ufeff\n" + text.replace("\n", "\n \n\t") + "\n\n",
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_reads_and_verifies_however_it_was_saved(tmp_path, shape, saved):
    text, events = SHAPES[shape]
    path = save(tmp_path / "input", SAVED[saved](text))
    assert list(read_events(path)) == events
    assert verify_file(path).errors == []


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("damage", [b'{"seq_id', b"[1]", b"\xff", b"[" * 100_000], ids=len)
def test_unreadable_line_is_one_problem_with_its_number(verify, number, damage):
    rows = lines(chain({"seq_id": 1}, {"seq_id": 2}, {"seq_id": 3})).encode().splitlines()
    rows[number - 1] = damage
    [error] = verify(b"\n" + b"\n".join(rows)).errors
    assert error.startswith(f"line {number + 1}: ")


def test_reading_stops_at_a_malformed_event_and_names_it(tmp_path):
    events = read_events(save(tmp_path / "input", '{"a":1}\n{"a":1,"a":2}\n'))
    assert next(events) == {"a": 1}
    with pytest.raises(KorgError, match=r"line 2 .* appears twice"):
        next(events)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("two lines\nof prose\n", "not JSON"),
        (json.dumps(EVENTS, indent=2)[:-40], "not JSON .*line"),
        (lines(EVENTS).encode("utf-16"), "not UTF-8"),
        ("42", "neither a JSON object nor an array"),
        ("[" * 100_000, "nested more than"),
    ],
    ids=["prose", "cut array", "utf-16", "number", "deep"],
)
def test_file_that_is_not_json_is_refused_with_the_cause(verify, content, cause):
    with pytest.raises(KorgError, match=cause):
        verify(content)


def test_nesting_limit_is_the_same_in_a_journal_and_a_receipt(verify):
    for depth, valid in ((MAX_DEPTH, True), (MAX_DEPTH + 1, False)):
        events = chain({"value": json.loads("[" * (depth - 1) + "]" * (depth - 1))})
        assert verify(events).valid == verify({"events": events}).valid == valid


@pytest.mark.parametrize(
    ("start", "cause"), [(b"", "Line 1 is larger"), (b"[\n" * 8, "not JSON Lines, and is larger")]
)
def test_input_past_the_size_limit_is_refused(tmp_path, start, cause):
    with (tmp_path / "input").open("wb") as file:
        file.write(start)
        file.truncate(MAX_JSON_BYTES + 1)
    with pytest.raises(KorgError, match=f"{cause} than 128 MiB"):
        verify_file(tmp_path / "input")
