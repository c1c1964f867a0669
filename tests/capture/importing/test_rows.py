import io
import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from korg.agents.transcripts.files import lines_of

PIECES = st.sampled_from(
    [
        *(b"NaN", b"-Infinity", b"1e999", b"-0", b"-0.0", b"0.1", b"5e-324", b"1E2", b"9" * 30),
        *(b"18446744073709551616", b"-9223372036854775809", b"01", b"null", b'"\\ud83d"'),
        *(b'"\\ud83d\\ude00"', b'"\xff"', b'"\xed\xa0\xbd"', b'"\x7f\\u0000"', b'"\t"', b"[1,]"),
    ]
)


@settings(max_examples=100)
@given(st.lists(PIECES | st.floats().map(lambda x: json.dumps(x).encode()), max_size=2))
@example([b"1", b"2"])
def test_a_row_is_what_json_reads(values):
    line = b"{" + b",".join(b'"a":' + value for value in values) + b"}"
    try:
        expected = json.loads(line.decode(errors="surrogateescape"))
    except ValueError:
        expected = None
    assert repr(next(lines_of(io.BytesIO(line))).row) == repr(expected)
