"""Seeded journals, receipts and certificates: sound, damaged, or damaged and signed again."""

import json
import struct
from random import Random

from korg.ledger.certificates.sealing import summarize
from korg.ledger.events import Event
from korg.ledger.keys import SigningKey
from korg.ledger.reading import MAX_DEPTH
from tests.ledger.verify.chains import KEY, OTHER_KEY, ZERO, anchor, chain, dumps, finish, lines

ORIGIN_KEYS = ("prev_hash", "entry_hash", "session_prev_hash", "signer", "event_sig")
HMAC_KEY = "clé 😀"
TEXTS = [
    *("", "a", "a.py", "10", "9", "__proto__", "constructor", "toString", "length", "repeated"),
    *("é", "e\u0301", "\x00\x1b\x7f\x80", '"\\/\b\f\n\r\t', "\u2028\u2029", "\ufeff", "\uffff"),
    *("\ue000", "😀", "😀a", "\U0010ffff", "\ud83d", "\ud83d\ue000", "\ude00", "\ude00\ud83d"),
]
NUMBERS = [
    *(0, 1, -1, 2, 3, 2**31, 2**53 - 1, 1 - 2**53),
    *(0.0, -0.0, 1.0, 0.1, 1e-4, 1e-5, 1.5e-7, 1e15, 1e16, 1e21, 1e23, 5e-324, 1.7e308),
]
FIELD_VALUES = [ZERO, KEY.public, OTHER_KEY.public, "SignerChanged", "LedgerCreated", "korg", "b"]
FIELD_NAMES = [*ORIGIN_KEYS, "seq_id", "triggered_by", "event", "events", "seal", "korg_origin"]
FIELD_NAMES += ["schema", "excerpt", "anchors", "signature", "__proto__"]
ODD_TOKENS = [
    *("9007199254740992", "-9007199254740992", "9" * 400, "1e999", "NaN", "Infinity", "-Infinity"),
    *("-0", "1.0", "1e0", "1e-999", "01", "1.", ".5", "+1", "0x1", "1_0", "\u0661", "-", "True"),
    *("0.1000000000000000055511151231257827", '"\\x41"', '"\\u12"', '"\\u+041"', '"\t"', "'a'"),
    *("[1,]", '{"a":1,}', "{1:2}", "/**/1", "\xa01", "\f1", "[" * 20_000),
]
ODD_BYTES = [
    *(bytes([byte]) for byte in b'{}[]",:\\\n\r\t\x0b\x0c\x00 0-.eA\xff\x80'),
    *(b"", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xef\xbb\xbf", b"\xe2\x80\xa8"),
]
_PRIME, _ORDER = 2**255 - 19, 2**252 + 27742317777372353535851937790883648493


class Forger:
    """Signs for the neutral point, under which R = 1 and S = 0 fits every message."""

    def __init__(self, y=1):
        self.public = y.to_bytes(32, "little").hex()

    def sign(self, message):
        return "01" + "00" * 63


class Unreduced(SigningKey):
    """Adds the group's order to S, which only a lax library lets pass."""

    def sign(self, message):
        signature = bytes.fromhex(super().sign(message))
        s = int.from_bytes(signature[32:], "little") + _ORDER
        return (signature[:32] + s.to_bytes(32, "little")).hex()


ODD_KEYS = [Forger(), Forger(_PRIME + 1), Forger(2**255 + 1), Forger(2), Unreduced(bytes(32))]


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def places(value):
    """Each (container, key) within `value`."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if key != "deep":
                yield from places(value[key])


class Specimen(Random):
    """`data` is the file and `options` the rest. At most one `stage` of its making goes wrong."""

    STAGES = ("event", "order", "origin", "envelope", "sealed", "token", "repeat", "byte", "pin")

    def __init__(self, seed, minted=()):
        super().__init__(seed)
        self.stage = self.choice(self.STAGES) if self.chance(0.75) else None
        self.options = {}
        self.key = self.choice(ODD_KEYS) if self.chance(0.04) else KEY
        self.shape = self.choice(["lines", "array", "receipt", "certificate", "excerpt"])
        if minted and self.chance(0.1):
            self.shape, self.key = "minted", KEY
            document = self.remade(json.loads(json.dumps(self.choice(minted))))
        else:
            document = self.document()
        if self.stage == "sealed":
            self.damage(document)
        self.data = self.saved(document)

    def chance(self, probability):
        return self.random() < probability

    def value(self, depth=2):
        match self.randrange(7 if depth else 5):
            case 0 | 1:
                return self.choice(TEXTS)
            case 2:
                return self.choice(NUMBERS)
            case 3:
                return self.choice([None, True, False])
            case 4:
                return struct.unpack(">d", self.randrange(0x7FF << 52).to_bytes(8))[0]
            case 5:
                return [self.value(depth - 1) for _ in range(self.randrange(3))]
        return {key: self.value(depth - 1) for key in self.sample(TEXTS, self.randrange(6))}

    def damage(self, value):
        """Remove, replace or add one field, at the top about as often as further in."""
        everywhere = list(places(value))
        on_top = [place for place in everywhere if place[0] is value]
        holder, key = self.choice(self.choice([everywhere, on_top]) or [([0], 0)])
        old, new = holder[key], self.choice([self.value(), self.choice(FIELD_VALUES)])
        match self.randrange(5):
            case 0:
                del holder[key]
            case 1 if isinstance(holder, dict):
                holder[self.choice(FIELD_NAMES)] = new
            case 2 if type(old) is int:
                holder[key] = self.choice([old + 1, old - 1, float(old), str(old), bool(old)])
            case 2 if isinstance(old, str):
                holder[key] = self.choice([old.upper(), old + "\n", old[:-1]])
            case _:
                holder[key] = new

    def call(self):
        args = {self.choice(["path", "file_path"]): self.value(0), "more": self.value()}
        return {"source_agent": self.value(0), "tool_name": self.choice(TEXTS), "args": args}

    def events(self, signed, hmac_key):
        events, tips, key, seq, length = [], {}, self.key, 0, self.randint(1, 5)
        damaged = self.randrange(length) if self.stage == "event" else None
        for index in range(length):
            cause = self.choice([None, seq or None])
            seq, session, body = seq + self.choice([1, 1, 2]), self.choice("ab"), self.call()
            if signed and index == 0 and self.chance(0.5):
                body = {"event_type": "LedgerCreated", "signer": key.public}
            elif signed and index and self.chance(0.15):
                body = {"event_type": "SignerChanged", "previous": key.public}
                key = OTHER_KEY if key is KEY else KEY
                body["signer"] = key.public
            event = {"seq_id": seq, "prev_hash": events[-1]["entry_hash"] if events else ZERO}
            if signed:
                event["metadata"] = {"tags": {"session": session}, "triggered_by": cause}
                event |= {"event": body, "signer": key.public}
                event["session_prev_hash"] = tips.get(session, ZERO)
            else:
                event |= body | {"triggered_by": cause}
            if self.chance(0.03):
                event["deep"] = nested(MAX_DEPTH - self.randrange(3))
            if index == damaged:
                self.damage(event)
            events.append(finish(event, key if signed or self.chance(0.5) else None, hmac_key))
            tips[session] = events[-1]["entry_hash"]
        return events

    def reorder(self, events):
        if self.stage == "order":
            moved = events.pop(self.randrange(len(events)))
            for _ in range(self.randrange(3)):
                events.insert(self.randint(0, len(events)), moved)
        return events

    def document(self):
        is_excerpt = self.shape == "excerpt"
        if not is_excerpt and self.chance(0.1):
            self.options["key"] = HMAC_KEY
        hmac_key = self.options.get("key", "").encode()
        events = self.events(is_excerpt or self.chance(0.6), hmac_key)
        if is_excerpt:
            return self.excerpt(events)
        self.pin(events)
        if self.shape in ("lines", "array"):
            return self.reorder(events)
        if self.shape == "receipt":
            return self.receipt(self.reorder(events))
        return self.certificate(self.reorder(events), {})

    def excerpt(self, originals):
        names = sorted({Event(self.choice(originals)).session for _ in range(2)})
        events = [
            {key: value for key, value in event.items() if key not in ORIGIN_KEYS}
            | {"korg_origin": {key: event.get(key) for key in ORIGIN_KEYS}}
            for event in originals
            if Event(event).session in names
        ]
        return self.remade({"excerpt": {"ledger_id": "id", "sessions": names}, "events": events})

    def remade(self, excerpt):
        """A certificate of the excerpt's events, as one who holds the sealing key could make it."""
        events = excerpt["events"]
        if self.stage == "origin":
            event = self.choice(events)
            self.damage(self.choice([event, event["korg_origin"]]))
        events = chain(*self.reorder(events))
        self.pin(events)
        return self.certificate(events, excerpt)

    def certificate(self, events, more):
        envelope = {"schema": "korgcert@v1", "spec": "korg-ledger@v1", "claim": self.value(0)}
        envelope |= {key: value for key, value in more.items() if key not in ("events", "seal")}
        envelope |= {"event_count": len(events), "summary": summarize(events)}
        envelope["tip"] = events[-1]["entry_hash"] if events else None
        if self.chance(0.3):
            envelope["anchors"] = self.anchors(events)
        if self.stage in ("envelope", "origin") and self.chance(0.8 if not more else 0.4):
            self.damage(envelope)
        sealed = {key: value for key, value in envelope.items() if key not in ("events", "seal")}
        seal = {"alg": "ed25519", "pubkey": self.key.public}
        seal["sig"] = self.key.sign(dumps(sealed).encode())
        if self.stage == "envelope" and self.chance(0.2):
            self.damage(seal)
        return sealed | {"events": events, "seal": seal}

    def receipt(self, events):
        tip = events[-1]["entry_hash"] if events else ZERO
        envelope = {"tip": tip, "generated_at": self.value(0)}
        if self.chance(0.7):
            envelope["schema"] = "korgex-receipt@v1"
        if self.chance(0.7):
            signature = self.key.sign(bytes.fromhex(tip))
            envelope["signature"] = {"pubkey": self.key.public, "sig": signature}
        if self.stage == "envelope":
            self.damage(envelope)
        return envelope | {"events": events}

    def anchors(self, events):
        proof = {"anchor_proof": {"repo": "https://example.com/r", "commit": "0" * 40}}
        chosen = self.choices(events, k=2) if events else []
        return [anchor({"seq_id": None} | event) | proof for event in chosen]

    def pin(self, events):
        wrong = self.stage == "pin"
        for name in self.sample(["pubkey", "eventPubkey", "tip", "anchors"], 1 + wrong):
            if not events or not (wrong or self.chance(0.4)):
                continue
            if name == "tip":
                self.options[name] = (self.choice(events) if wrong else events[-1])["entry_hash"]
            elif name == "anchors":
                anchors = self.anchors(events)
                if wrong:
                    self.damage(anchors[0])
                self.options[name] = self.choice([lines, dumps])(anchors)
            else:
                self.options[name] = (self.choice([KEY, OTHER_KEY]) if wrong else KEY).public

    def saved(self, document):
        holder, key = self.choice(list(places(document)) or [(None, None)])
        self.spot = (id(holder), key)
        self.space = self.choice(["", " ", "\t\r"])
        self.escapes = self.chance(0.5)
        if self.shape == "lines":
            newline = self.choice(["\n", "\r\n", "\n \n"])
            text = newline.join(map(self.spelled, document)) + self.choice(["", newline])
        else:
            self.space = self.choice([self.space, "\n", "\r\n  "])
            text = self.spelled(document)
        data = (self.choice(["", "", "\ufeff"]) + text).encode()
        if self.stage == "byte":
            at = self.choice([0, len(data), *(self.randrange(len(data)) for _ in range(6))])
            rest = data[at + self.choice([0, 1, 1, 40, len(data)]) :]
            data = data[:at] + self.choice(ODD_BYTES) + rest
        return data

    def spelled(self, value):
        """JSON in one of the many spellings that mean the same."""
        if isinstance(value, dict):
            members = (self.member(value, key) for key in self.sample(list(value), len(value)))
            return "{" + self.space + f",{self.space}".join(members) + self.space + "}"
        if isinstance(value, list):
            return "[" + f",{self.space}".join(map(self.spelled, value)) + "]"
        if isinstance(value, float):
            return self.choice([repr(value), f"{value:.17E}"])
        if isinstance(value, str) and not self.escapes:
            text = json.dumps(value, ensure_ascii=False).replace("/", "\\/")
            return text.encode(errors="backslashreplace").decode()
        return json.dumps(value)

    def member(self, holder, key):
        name, text = self.spelled(key), self.spelled(holder[key])
        if (id(holder), key) == self.spot and self.stage == "token":
            text = self.choice(ODD_TOKENS)
        elif (id(holder), key) == self.spot and self.stage == "repeat":
            text = f"{self.choice([text, 'null'])},{json.dumps(key)}:{text}"
        return f"{name}:{self.space}{text}"
