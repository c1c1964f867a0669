import base64
import re
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.errors import KorgError
from korg.ledger.anchors.authority import request_token
from korg.ledger.anchors.tokens import BadToken, Token, load_roots
from korg.ledger.verify.files import verify_document
from korg.ledger.verify.verdict import Options
from tests.ledger.verify.chains import ZERO, certificate, flat
from tests.support.authority import Authority, stamp_anchor

EVENT = flat(3)[-1]
HASH = EVENT["entry_hash"]


@pytest.fixture
def authority(tmp_path):
    with Authority(tmp_path).serving() as serving:
        yield serving


@pytest.fixture(scope="module")
def stamped(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("authority"))
    return authority, authority.token(HASH)


def verify(token, *roots):
    anchored = certificate(anchors=[stamp_anchor(EVENT, token)])
    return verify_document(anchored, Options(tsa_roots=roots))


def test_time_is_trusted_only_under_a_given_root(stamped, tmp_path):
    authority, token = stamped
    other = Authority(tmp_path).pem
    [unchecked] = verify(token).anchors
    assert (unchecked["trusted_time"], unchecked["authority"]) == (None, None)
    [trusted] = verify(token, other, authority.pem).anchors
    assert trusted["authority"] == "CN=Test authority"
    age = datetime.now(UTC) - datetime.fromisoformat(trusted["trusted_time"])
    assert 0 <= age.total_seconds() < 3600
    [error] = verify(token, other).errors
    assert error.startswith("seq 3: the time stamp is not signed by an authority")


def test_the_right_root_is_found_among_its_namesakes(stamped, tmp_path):
    authority, token = stamped
    namesakes = [Authority(tmp_path).pem for _ in range(8)]
    for roots in ([*namesakes, authority.pem], [authority.pem, *namesakes]):
        assert verify(token, *roots).errors == []
    assert verify(token, *namesakes).errors


def test_token_for_another_hash_is_invalid_without_roots(stamped):
    assert verify(stamped[0].token(ZERO)).errors == ["seq 3: the time stamp is for another hash"]


def test_backdated_token_is_invalid(stamped):
    authority, token = stamped
    backdated = re.sub(rb"\x18\x0f\d{4}", b"\x18\x0f2010", token, count=1)
    assert verify(backdated).anchors[0]["stated_time"].startswith("2010")
    assert not verify(backdated, authority.pem).valid


def test_token_outlives_the_certificates_that_were_valid_at_its_time(tmp_path):
    expired = Authority(tmp_path, until=2011)
    late = expired.token(HASH)
    assert not verify(late, expired.pem).valid
    # openssl stamps only the present, so the authority signs its own statement with another year.
    statement = expired.openssl("cms -verify -noverify -binary -inform DER", late)
    in_time = expired.openssl(
        "cms -sign -binary -nodetach -outform DER -signer tsa.pem -inkey tsa.key "
        "-econtent_type 1.2.840.113549.1.9.16.1.4",
        re.sub(rb"\x18\x0f\d{4}", b"\x18\x0f2010", statement, count=1),
    )
    verdict = verify(in_time, expired.pem)
    assert verdict.valid
    assert verdict.anchors[0]["trusted_time"].startswith("2010")


def test_token_with_its_chain_in_any_order_is_read(stamped):
    authority, _ = stamped
    token = authority.token(HASH, "-chain root.pem")
    leaf, root = (authority.openssl(f"x509 -outform DER -in {n}.pem") for n in ("tsa", "root"))
    assert leaf + root in token
    for each in (token, token.replace(leaf + root, root + leaf)):
        assert verify(each, authority.pem).anchors[0]["authority"] == "CN=Test authority"


def test_roots_are_never_ignored(stamped):
    verdict = verify_document(certificate(), Options(tsa_roots=[stamped[0].pem]))
    assert verdict.errors == ["roots are given, but no anchor holds a time stamp"]
    with pytest.raises(KorgError, match="no PEM certificate"):
        verify(stamped[1], b"not a certificate")


def test_root_saved_with_a_bom_and_crlf_is_read(stamped):
    authority, token = stamped
    assert verify(token, b"\xef\xbb\xbf" + authority.pem.replace(b"\n", b"\r\n")).valid


@pytest.mark.parametrize("token", [None, 7, "", "é", "AAAA", "A" * 100_000], ids=range(6))
def test_malformed_token_is_invalid(token):
    anchor = stamp_anchor(EVENT, b"") | {"anchor_proof": {"token": token}}
    [error] = verify_document(certificate(anchors=[anchor])).errors
    assert error.startswith("seq 3: the time stamp is ")


@settings(max_examples=200)
@given(st.integers(0, 999), st.binary(min_size=1, max_size=3), st.booleans())
def test_mutated_token_is_refused_or_says_the_same(stamped, place, junk, same_length):
    authority, token = stamped
    at = place * len(token) // 1000
    with suppress(BadToken):
        mutated = Token(token[:at] + junk + token[at + len(junk) * same_length :])
        mutated.require_hash(HASH)
        name = mutated.authority_under(load_roots([authority.pem]))
        assert (name, mutated.time) == ("CN=Test authority", Token(token).time)


def test_only_a_hash_is_sent_and_openssl_accepts_what_is_kept(authority):
    token = request_token(authority.url, HASH, [authority.pem])
    [query] = authority.queries
    assert len(query) < 100
    assert bytes.fromhex(HASH) not in query
    (authority.folder / "token").write_bytes(base64.b64decode(token.text))
    check = "ts -verify -token_in -in token -CAfile root.pem -data /dev/stdin"
    assert b"OK" in authority.openssl(check, HASH.encode())


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        (lambda tsa: tsa.reply(tsa.query(HASH)), "answers another request"),
        (lambda tsa: tsa.reply(tsa.query(ZERO)), "is for another hash"),
        (lambda tsa: tsa.reply(tsa.query(HASH, "sha512")), "was refused"),
        (lambda tsa: b"<html>", "is malformed"),
        (lambda tsa: bytes(70_000), "is larger than 64 KiB"),
    ],
)
def test_bad_reply_is_refused(authority, answer, flaw):
    authority.answer = lambda _: answer(authority)
    with pytest.raises(KorgError, match=flaw):
        request_token(authority.url, HASH, [])


def test_reply_under_another_root_is_refused(authority, stamped):
    with pytest.raises(KorgError, match="is not signed by"):
        request_token(authority.url, HASH, [stamped[0].pem])


def test_http_error_is_named_without_the_password(authority):
    authority.status = 401
    with pytest.raises(KorgError) as raised:
        request_token(authority.url.replace("//", "//me:secret@") + "?key=secret", HASH, [])
    assert raised.value.message == f"{authority.url} answered with HTTP 401."
