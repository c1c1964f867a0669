"""The fast parser, the fast canonical form and stretches give what the plain path gives."""

import hashlib
import json
import os
from dataclasses import asdict
from datetime import date
from random import Random
from uuid import UUID

import orjson
import pytest

from korg.errors import KorgError
from korg.ledger.canonical import canonical
from korg.ledger.head import Head
from korg.ledger.reading import MAX_DEPTH, line_entry
from korg.ledger.verify import stretches
from korg.ledger.verify.chain import ChainCheck
from korg.ledger.verify.files import verify_file, verify_ledger
from korg.ledger.verify.verdict import Options
from tests.ledger.verify import chains
from tests.ledger.verify.chains import KEY, LEDGER_ID, OTHER_KEY, ZERO, anchor, dumps, finish, save
from tests.ledger.verify.specimens import NUMBERS, ODD_BYTES, ODD_TOKENS, TEXTS, Specimen, nested

SEEDS = range(*map(int, os.environ.get("KORG_TEST_SEEDS", "0:500").split(":")))
VALUES = [*TEXTS, *NUMBERS, 2**53, -(2**53), 2**63, 2**64, 10**30, "\x7f", ":", "[{" * 70]
VALUES += [nested(MAX_DEPTH + more) for more in (-4, -3, -2, -1, 0, 150)]
# Each stands for the member "n":100000, in as many bytes or with as many colons where it can.
RESPELLINGS = [
    *('"n":1,"n":100000', '"n":100000,"\\u006e":100000', '"n" : 100000', '"\\u006e":100000'),
    *('"n":1e5', '"n":100000.0', '"n":{"a":1,"a":2},"n":100000', '"n":NaN,"n":100000'),
    *(f'"n":{token}' for token in ODD_TOKENS),
]


def plainly(monkeypatch, run):
    with monkeypatch.context() as patch:
        patch.setattr("korg.ledger.reading.flawless_event", lambda line: None)
        patch.setattr("korg.ledger.canonical.needs_no_escapes", lambda compact: False)
        patch.setattr(stretches, "find_stretches", lambda *_: ([], 0))
        return run()


def outcome(run):
    try:
        return asdict(run())
    except KorgError as error:
        return error.message


class Journal(Specimen):
    """Lines that are mostly sound, so that stretches form around each fault."""

    def __init__(self, seed):
        Random.__init__(self, seed)
        self.key = self.choice([None, None, KEY])
        self.names_signer, self.flat = self.key and self.chance(0.7), self.chance(0.2)
        self.hmac_key = b"secret" if self.chance(0.1) else None
        self.events, self.tips, self.seq = [], {}, 0
        faulty = self.sample(range(14), self.choice([0, 1, 1, 1, 2, 3]))
        lines = [self.line(self.randrange(18) if n in faulty else None) for n in range(14)]
        if self.chance(0.15):
            at = self.randrange(13)
            lines[at : at + 2] = self.choices(lines[at : at + 2], k=self.randrange(4))
        ending = self.choice([b"\n"] * 5 + [b"\r\n", b"\n\n", b"\n \n"])
        lead = self.choice([b"", b"", b"\n", b"\xef\xbb\xbf"])
        self.data = lead + ending.join(lines) + self.choice([ending] * 4 + [b"", b'\n{"torn'])
        named = self.choice([self.events[-1], self.choice(self.events)])
        self.head = Head.sign(KEY, LEDGER_ID, self.randint(12, 15), named["entry_hash"])
        self.options = Options(
            hmac_key=self.hmac_key,
            pubkey=self.choice([None] * 5 + [KEY.public]),
            event_pubkey=self.choice([None] * 12 + [KEY.public, OTHER_KEY.public]),
            tip=named["entry_hash"] if self.chance(0.2) else None,
            anchors=[anchor({"seq_id": 1} | named)] if self.chance(0.2) else (),
        )

    def event(self, fault):
        self.seq += self.choice([-3, -1, 0, 2, 5]) if fault == 0 else 1
        session = self.choice("aabc")
        cause = self.choice([None, self.seq - self.randint(1, 4) if self.seq > 4 else None])
        body = {"n": 100000, "text": self.choice(["a:b", "a:b", "é😀", "\x7f", "\\u003a"])}
        links = {"session_prev_hash": self.tips.get(session, ZERO)} if self.chance(0.9) else {}
        if fault == 1:
            cause = self.choice([self.seq, self.seq + 1, 0, -1, True, "1"])
        elif fault == 2:
            links = {"session_prev_hash": self.choice([ZERO, None, 1, *self.tips.values()])}
        elif fault in (3, 4):
            body["more"] = self.choice(VALUES)
        elif fault in (5, 6) and self.key:
            previous, self.key = self.key, OTHER_KEY
            if fault == 5:
                body |= {"event_type": "SignerChanged", "signer": OTHER_KEY.public}
                body["previous"] = self.choice([previous.public, ZERO])
        elif fault == 7:
            self.names_signer = self.key and not self.names_signer
        elif fault == 8 or (self.names_signer and not self.events):
            signer = OTHER_KEY if fault else KEY
            body |= {"event_type": "LedgerCreated", "ledger_id": LEDGER_ID, "signer": signer.public}
        metadata = {"tags": {"session": session}, "triggered_by": cause}
        event = (
            body | {"triggered_by": cause} if self.flat else {"event": body, "metadata": metadata}
        )
        previous = self.events[-1]["entry_hash"] if self.events else ZERO
        event |= links | {"seq_id": self.seq, "prev_hash": previous}
        event |= {"signer": self.key.public} if self.names_signer else {}
        if fault in (9, 10):
            self.damage(event)
        event = finish(event, self.key, self.hmac_key)
        if fault == 4:
            # What a verifier that trusted orjson's spelling would take for the hash.
            hashed = {k: v for k, v in event.items() if k not in ("entry_hash", "event_sig")}
            try:
                compact = orjson.dumps(hashed, option=orjson.OPT_SORT_KEYS)
                event["entry_hash"] = hashlib.sha256(compact).hexdigest()
            except TypeError:
                pass
        self.events.append(event)
        self.tips[session] = event["entry_hash"]
        return json.loads(dumps(event))

    def line(self, fault):
        event = self.event(fault)
        if fault == 11:
            self.damage(event)
        elif fault == 12:
            event["event_sig"] = self.choice([None, 1, "", "::", "é", KEY.sign(b""), {"a": [1]}])
        separators = self.choice([(",", ":"), (",", ":"), (", ", ": ")])
        text = json.dumps(event, separators=separators, ensure_ascii=self.chance(0.7))
        if fault in (13, 14):
            text = dumps(event).replace('"n":100000', self.choice(RESPELLINGS))
        elif fault == 15:
            text = dumps(event).replace("a:b", "a\\u003ab").replace('"n":', '"n":1,"n":')
        elif fault == 16:
            text = f'{{"{self.choice(list(event))}":"",{text[1:]}'
        data = text.encode(errors="surrogatepass")
        at = self.randrange(len(data))
        return data[:at] + self.choice(ODD_BYTES) + data[at + 1 :] if fault == 17 else data


def test_any_journal_in_chunks_of_any_size_gets_the_plain_verdict(tmp_path, monkeypatch):
    taken, take, valid = [], ChainCheck.take, 0
    monkeypatch.setattr(ChainCheck, "take", lambda *args: (taken.extend(args[1].seqs), take(*args)))
    for seed in SEEDS:
        journal = Journal(seed)
        path, size = save(tmp_path / "input", journal.data), len(journal.data)

        def run(j=journal, path=path, size=size, as_file=seed % 3):
            if as_file:
                return outcome(lambda: verify_file(path, j.options))
            return outcome(lambda: verify_ledger(path, size, j.head, j.options))

        expected = plainly(monkeypatch, run)
        for chunk_bytes in (size, journal.randrange(300, 3000)):
            monkeypatch.setattr(stretches, "CHUNK_BYTES", chunk_bytes)
            assert run() == expected, (seed, chunk_bytes)
        valid += isinstance(expected, dict) and not expected["errors"]
    assert len(SEEDS) / 10 < valid < len(SEEDS) * 0.9
    assert len(taken) > 10 * len(SEEDS)


def test_a_fault_is_found_wherever_a_chunk_ends(tmp_path, monkeypatch):
    events = chains.flat(9)
    del events[4]
    path = save(tmp_path / "input", chains.lines(events[:6]) + "\n{\n" + chains.lines(events[6:]))
    expected = plainly(monkeypatch, lambda: verify_file(path))
    assert [error.split(":")[0] for error in expected.errors] == ["seq 6", "line 8", "seq 6"]
    for chunk_bytes in range(500, path.stat().st_size + 1):
        monkeypatch.setattr(stretches, "CHUNK_BYTES", chunk_bytes)
        assert verify_file(path) == expected, chunk_bytes


def test_each_line_is_read_as_the_plain_parser_reads_it(monkeypatch):
    members = [*RESPELLINGS, *(f'"n":{json.dumps(value)}' for value in VALUES)]
    members += [f"{json.dumps(text, ensure_ascii=False)}:1" for text in TEXTS]
    members += ['"n":1,"n":"\\u003a"', '"n":1,"n":"\\u003A"', '"😀":1,"\\ud83d\\ude00":2']
    lines = [f"{{{member}}}".encode(errors="surrogatepass") for member in members]
    sound = b'{"a":["x\\u00e9",-10]}'
    lines += [sound[:at] + odd + sound[at:] for odd in ODD_BYTES for at in range(len(sound) + 1)]

    def run():
        return [repr(line_entry(1, line + b"\n")) for line in lines]

    assert run() == plainly(monkeypatch, run)


def test_the_canonical_form_is_what_json_writes():
    maker = Journal(0)
    values = [*VALUES, *(maker.value(3) for _ in range(3000)), (1, 2), {2: 1, 10: 2}]
    for value in (*values, "".join(map(chr, range(0x7F))), dict.fromkeys(TEXTS[:10], 1)):
        assert canonical(value) == dumps(value).encode()


@pytest.mark.parametrize("value", [float("nan"), float("inf"), UUID(int=0), date.min, b""])
def test_what_json_refuses_has_no_canonical_form(value):
    with pytest.raises((TypeError, ValueError)):
        canonical({"a": [value]})
