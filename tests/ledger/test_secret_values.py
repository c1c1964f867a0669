"""Which values of a file are secrets, and how they are found in other text."""

import base64
import json
import random
from urllib.parse import quote

import pytest

from korg.ledger.redaction import may_hold_secret, redact, redact_text
from korg.ledger.secret_files import FileKind, kind_of, values_in
from korg.ledger.secret_values import SecretValues

VALUE = "plum-tractor-9041-violet"
GONE = "[REDACTED:secret]"


def known(content, path=".env"):
    data = content if isinstance(content, bytes) else content.encode()
    return SecretValues(dict.fromkeys(values_in(data, kind_of(path)), path))


def test_a_value_is_found_however_the_file_was_saved_and_quoted():
    dice = random.Random(9)
    for _ in range(100):
        value = "x7" + "".join(dice.choices("abcXYZ019é\\_-+/", k=dice.randint(10, 120)))
        line = dice.choice(["A={}", "export A='{}'", 'A = "{}x" # why', '"a": "{}x",', "a: {}"])
        text = f"B=1{dice.choice([chr(10), chr(13) + chr(10)])}{line.format(value)}\n"
        value += "x" * ("{}x" in line)
        secrets = known(text.encode(dice.choice(["utf-8", "utf-8-sig", "utf-16"])))
        twice = json.dumps(json.dumps(value))[3:-3]
        for spelled in (value, json.dumps(value)[1:-1], twice, quote(value, safe="")):
            assert may_hold_secret({"output": spelled}, secrets)
            assert redact_text(f"a\n({spelled})\nb", secrets) == f"a\n({GONE})\nb", text
        wrapped = base64.encodebytes(b"." * dice.randint(40, 57) + value.encode()).decode()
        assert may_hold_secret(wrapped, secrets)
        assert len(redact_text(wrapped, secrets).partition(GONE)[2].strip()) <= 4


@pytest.mark.parametrize(
    ("path", "content", "secret"),
    [
        (".env", 'NOTE="first half of it\nsecond half of it"\n', "second half of it"),
        (".env", "DB_PASSWORD=correct horse battery\n", "correct horse battery"),
        (".env", "DATABASE_URL=postgres://app:hunter%402@localhost/app\n", "hunter@2"),
        (".env", f"HOOK=https://example.com/in/{VALUE}\n", VALUE),
        (".env", f"# DOOR={VALUE}\n", VALUE),
        (".env", "CONNECTION=Server=db;Password=letmein;\n", "letmein"),
        (
            "config/master.key",
            "9f2c41d07be35a68c1e0f4b27d953a86",
            "9f2c41d07be35a68c1e0f4b27d953a86",
        ),
        ("credentials.json", json.dumps({"a": {"door": VALUE}, "b": 1}), VALUE),
        (".npmrc", f"//example.com/:_authToken={VALUE}\n", VALUE),
        (".netrc", "machine example.com login me password letmein\n", "letmein"),
        (".pgpass", "db:5432:app:me:letmein\n", "letmein"),
        ("secrets.yaml", f"doors:\n  - {VALUE}\n", VALUE),
        ("a.pem", "-----BEGIN KEY-----\nMIIB0a1b2c3d4e5f6g7h8i9j\nk1l2m3n4==\n", "k1l2m3n4=="),
        ("local_settings.py", f"DEBUG = True\nSECRET_KEY = '{VALUE}'\n", VALUE),
    ],
)
def test_the_secret_of_a_file_is_redacted(path, content, secret):
    assert redact_text(f"saw {secret} here", known(content, path)) == f"saw {GONE} here"


def test_everyday_values_are_no_secrets():
    content = (
        "# Settings for the local database\nDEBUG=true\nNODE_ENV=development\nPORT=3000\n"
        "API=localhost:3000\nAPI_URL=http://localhost:3000/api/v1\nDB_PASSWORD=postgres\n"
        "MODEL=claude-sonnet-4-5-20250929\nAPP_NAME=My Fine Shop\nUPLOADS=./data/uploads\n"
        "OPENAI_API_KEY=\nKEY=${OTHER_KEY}\nTHEME=midnight\nWAIT=30000ms\nMAX_TOKENS=100000\n"
        "DATABASE_URL=postgres://postgres:postgres@localhost:5432/shop\nBIND=127.0.0.1:8000\n"
    )
    assert known(content).sources == {}
    assert known('{"name": "some-long-name-2024", "n": 1}', "state.json").sources == {}
    assert kind_of("api/.env.example") is kind_of("data/rows.csv") is FileKind.OTHER


def test_a_value_that_was_cut_or_that_holds_a_shape_goes_whole():
    secrets = known(f"A={VALUE}\nPASSWORD=correct horse battery\n")
    assert redact_text(f"{VALUE[:17]}…{VALUE[-13:]}", secrets) == f"{GONE}…{GONE}"
    assert redact_text("PASSWORD=correct horse battery", secrets) == f"PASSWORD={GONE}"


def test_a_word_stays_in_the_fields_that_korg_reads_back():
    secrets = known(f"PASSWORD=finished\nA={VALUE}\n")
    fields = {"reason": "finished", "paths": ["finished.txt"], "text": "finished", "path": VALUE}
    assert redact(fields, "stop", set(), secrets) == fields | {"text": GONE, "path": GONE}
