"""The quick look for secrets must change no result."""

import random
import re

import pytest

from korg.ledger import payload, redaction
from tests.ledger.test_redaction import INNOCENT, NAMED, OPAQUE, TOKENS, noise, pem

MORE_TOKENS = [
    *(start + noise(40) for start in ("pplx-", "r8_", "rk_" + "test_", "whsec_", "ghs_", "xoxp-")),
    *(start + noise(40) for start in ("xapp-1-", "GOCSPX-", "ya29.")),
    *(start + noise(64, "0123456789abcdef") for start in ("dor_v1_", "shpss_")),
    "AGE-SECRET-" + "KEY-1" + noise(58, "ABC234"),
    "AS" + "IA" + noise(16, "ABC234"),
]
SECRETS = [
    *TOKENS.values(),
    *MORE_TOKENS,
    *(text.replace("§", OPAQUE) for text in NAMED),
    f"{pem('BEGIN')}\n{noise(64)}",
    f"db://me:{OPAQUE}@host",
]
NAMES = [
    *("password", "DB_PASS", "MY_PWD", "token", "x-api-key", "Cookie", "Authorization", "auth"),
    *("--token", "--api-key", "secret_key_base", "credentials", "passphrase", "name", "value"),
    # Letters that Python's case rules take for ASCII ones.
    *("api_\u212aey", "--\u017fecret", "--pa\u017f\u017fword", "--credent\u0131al", "coo\u212aie"),
]
GLUE = [*"=: \t\n\"'\\]é\0\x7f\ud83d", "", "", "plain words"]


def plainly(work, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(redaction, "hints_at", lambda hint, data: True)
        return work(value)


def text(dice):
    pieces = dice.choices([SECRETS, NAMES, GLUE, [OPAQUE], INNOCENT], [2, 4, 6, 3, 1], k=4)
    made = "".join(map(dice.choice, pieces[: dice.randint(1, 4)]))
    return dice.choice([str, str, str, str.upper, str.title])(made)


def value(dice, depth=0):
    name, other = dice.choice([dice.choice(NAMES), text(dice)]), dice.choice([OPAQUE, text(dice)])
    shapes = [text(dice), {name: other}, [name, other], {"name": name, "value": other}]
    made = dice.choice(shapes)
    return made if depth or dice.random() < 0.7 else {"a": (made, 1.5, value(dice, 1))}


def test_every_pattern_of_a_token_is_tried_here():
    for pattern in redaction._TOKENS:
        assert any(re.match(pattern, secret) for secret in SECRETS), pattern


def test_no_known_secret_is_ruled_out():
    for secret in SECRETS:
        assert redaction.may_hold_secret({"args": secret}), secret
        assert secret != redaction.redact_text(secret) == plainly(redaction.redact_text, secret)


def test_events_are_stored_alike_with_and_without_the_quick_look():
    dice, ruled_out, redacted = random.Random(8), 0, 0
    for _ in range(3000):
        fields = {"args": value(dice)}
        packed = payload.pack(fields)
        assert packed == plainly(payload.pack, fields), fields
        ruled_out += not redaction.may_hold_secret(fields)
        redacted += "redacted" in packed[0]
    assert min(ruled_out, redacted) > 300
