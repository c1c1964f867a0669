// A verifier of korg-ledger@v1 journals, their zip archives, receipts and korgcert@v1 certificates, for
// Node 20+ and browsers with Web Crypto. It shares no code with korg's own; docs/formats.md gives the rules of both.

const ZERO_HASH = "0".repeat(64);
const MAX_BYTES = 128 * 1024 * 1024;
const MAX_UNPACKED_BYTES = 4 * MAX_BYTES;
const MAX_EVENT_DEPTH = 128;
const MAX_DOCUMENT_DEPTH = 512;
const MAX_EVENTS = 1_000_000;
const MAX_SIGNERS = 1000;
const MAX_PROBLEMS = 100;
const ORIGIN_KEYS = ["entry_hash", "event_sig", "prev_hash", "session_prev_hash", "signer"];

/** The input is not JSON, or is past a limit. */
class Unreadable extends Error {}
/** The input may be valid, but cannot be judged here. */
class Unsupported extends Error {}

// ---- Strict JSON ----
// JSON.parse hides repeated keys and the difference between 1 and 1.0, and both decide a verdict.
// Objects are read as Maps, so that no key is special.

/** A number with a fraction or an exponent, which never equals an integer. */
class Float {
  constructor(text) {
    this.text = text;
    this.value = Number(text);
  }
}

/** What stands in for a value that the format forbids. */
class Forbidden {
  constructor(reason) {
    this.reason = reason;
  }
}

const SPACE = /[ \t\r\n]*/y;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const WORD = /true|false|null|NaN|-?Infinity/y;
const WORDS = new Map([["true", true], ["false", false], ["null", null]]);

function parse(text) {
  let at = 0;

  function fail() {
    throw new Unreadable(`not valid JSON at character ${at + 1}`);
  }

  function match(pattern) {
    pattern.lastIndex = at;
    const found = pattern.exec(text)?.[0] ?? "";
    at += found.length;
    return found;
  }

  function take(mark) {
    match(SPACE);
    if (text[at] !== mark) return false;
    at += 1;
    return true;
  }

  function restOfString() {
    const start = at - 1;
    while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
    try {
      return JSON.parse(text.slice(start, ++at));
    } catch {
      return fail();
    }
  }

  function eachUntil(closing, depth, readItem) {
    if (depth > MAX_DOCUMENT_DEPTH) throw new Unreadable("nested too deeply");
    if (take(closing)) return;
    do readItem();
    while (take(","));
    if (!take(closing)) fail();
  }

  function restOfObject(depth) {
    const object = new Map();
    eachUntil("}", depth, () => {
      const key = take('"') ? restOfString() : fail();
      const item = take(":") ? value(depth + 1) : fail();
      if (object.has(key)) object.repeated = key;
      object.set(key, item);
    });
    return object;
  }

  function value(depth) {
    if (take('"')) return restOfString();
    if (take("{")) return restOfObject(depth);
    if (take("[")) {
      const items = [];
      eachUntil("]", depth, () => items.push(value(depth + 1)));
      return items;
    }
    const word = match(WORD);
    if (word) return WORDS.has(word) ? WORDS.get(word) : new Forbidden(`${word} is not allowed`);
    return number(match(NUMBER) || fail());
  }

  const document = value(1);
  match(SPACE);
  return at === text.length ? document : fail();
}

function number(text) {
  const value = Number(text);
  if (/[.eE]/.test(text)) return Number.isFinite(value) ? new Float(text) : new Forbidden("a float is infinite");
  return Number.isSafeInteger(value) ? value : new Forbidden("an integer is outside ±(2^53−1)");
}

const isObject = (value) => value instanceof Map;
const isString = (value) => typeof value === "string";
const isInteger = (value) => typeof value === "number";

/** The value at a path of keys, or null. */
function get(value, ...keys) {
  return keys.reduce((inner, key) => (isObject(inner) ? inner.get(key) ?? null : null), value);
}

function without(object, ...keys) {
  return new Map([...object].filter(([key]) => !keys.includes(key)));
}

/** Why the format forbids this value, or null. */
function flawIn(value, levels = MAX_EVENT_DEPTH) {
  if (value instanceof Forbidden) return value.reason;
  if (!isObject(value) && !Array.isArray(value)) return null;
  if (levels === 0) return `nested more than ${MAX_EVENT_DEPTH} levels deep`;
  if (value.repeated !== undefined) return `the key ${brief(value.repeated)} appears twice`;
  for (const item of value.values()) {
    const flaw = flawIn(item, levels - 1);
    if (flaw) return flaw;
  }
  return null;
}

function plain(value) {
  if (isObject(value)) return Object.fromEntries([...value].map(([key, item]) => [key, plain(item)]));
  if (Array.isArray(value)) return value.map(plain);
  if (value instanceof Forbidden) return null;
  return value instanceof Float ? value.value : value;
}

const brief = (text) => quote(text.slice(0, 64));

// ---- Canonical bytes ----

/** JavaScript's own order is by UTF-16 unit, which puts emoji before U+E000. */
function byCodePoint(left, right) {
  for (let at = 0; at < left.length && at < right.length; at += 1) {
    const difference = left.codePointAt(at) - right.codePointAt(at);
    if (difference) return difference;
  }
  return left.length - right.length;
}

function quote(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[^ -~]/g, escape);
}

/** A float as Python writes it. Both languages choose the shortest digits that read back the same. */
function spell({ text, value }) {
  // ECMAScript lets an engine ignore what follows the 20th digit.
  if (text.replace(/[eE].*|[-.]/g, "").replace(/^0+/, "").length > 20) {
    throw new Unsupported("a float has more than 20 digits, which JavaScript need not read exactly");
  }
  const [digits, power] = value.toExponential().split("e");
  if (power < -4 || power >= 16) return `${digits}e${power[0]}${power.slice(1).padStart(2, "0")}`;
  if (Object.is(value, -0)) return "-0.0";
  return Number.isInteger(value) ? `${value}.0` : `${value}`;
}

function canonical(value) {
  if (isString(value)) return quote(value);
  if (value instanceof Float) return spell(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (!isObject(value)) return String(value);
  const members = [...value.keys()].sort(byCodePoint).map((key) => `${quote(key)}:${canonical(value.get(key))}`);
  return `{${members.join(",")}}`;
}

const utf8 = (text) => new TextEncoder().encode(text);
const preimageOf = (event) => utf8(canonical(without(event, "entry_hash", "event_sig")));

// ---- Hashes and signatures ----

const lowercase = (text) => (isString(text) ? text.toLowerCase() : null);
const isHex = (text, bytes) => isString(text) && text.length === 2 * bytes && /^[0-9a-f]*$/.test(text);
const fromHex = (text) => Uint8Array.from(text.match(/../g), (pair) => parseInt(pair, 16));
const toHex = (bytes) => Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** A function from a preimage to its `entry_hash`. */
async function hasher(key) {
  if (!key) return async (bytes) => toHex(await crypto.subtle.digest("SHA-256", bytes));
  const secret = await crypto.subtle.importKey("raw", utf8(key), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return async (bytes) => toHex(await crypto.subtle.sign("HMAC", secret, bytes));
}

const PRIME = 2n ** 255n - 19n;
const ORDER_8 = 0x7a03ac9277fdc74ec6cc392cfa53202a0f67100d760b3cba4fd84d3d706a17c7n;
const SMALL_ORDER = [0n, 1n, PRIME - 1n, ORDER_8, PRIME - ORDER_8];

/** Anyone can sign for a key of small order. Browsers differ on those, and on unreduced ones. */
function isWeak(pubkey) {
  const y = BigInt(`0x${toHex(fromHex(pubkey).reverse())}`) % 2n ** 255n;
  return y >= PRIME || SMALL_ORDER.includes(y);
}

async function signatureHolds(pubkey, signature, message) {
  if (!isHex(pubkey, 32) || !isHex(signature, 64) || isWeak(pubkey)) return false;
  try {
    const key = await crypto.subtle.importKey("raw", fromHex(pubkey), "Ed25519", false, ["verify"]);
    return await crypto.subtle.verify("Ed25519", key, fromHex(signature), message);
  } catch (error) {
    if (error.name === "DataError") return false;
    throw new Unsupported("this browser cannot check Ed25519 signatures");
  }
}

// ---- Files ----

/** Drops a byte order mark. */
function decode(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Unreadable("not UTF-8");
  }
}

function parseOrForbid(bytes) {
  try {
    return parse(decode(bytes));
  } catch (error) {
    if (error instanceof Unreadable) return new Forbidden(error.message);
    throw error;
  }
}

function isBlank(line) {
  const hasMark = line[0] === 0xef && line[1] === 0xbb && line[2] === 0xbf;
  return line.subarray(hasMark ? 3 : 0).every((byte) => byte === 0x20 || (byte >= 0x09 && byte <= 0x0d));
}

function linesOf(bytes) {
  const lines = [];
  for (let start = 0, end; start < bytes.length && lines.length <= MAX_EVENTS; start = end + 1) {
    end = bytes.indexOf(0x0a, start);
    if (end < 0) end = bytes.length;
    const line = bytes.subarray(start, end);
    if (!isBlank(line)) lines.push(line);
  }
  return lines;
}

/** Within one document, a line that is a whole object is never the first, the last or next to another. */
function holdsLines(lines) {
  if (lines.length <= 1) return lines.length === 0;
  const whole = lines.slice(0, 8).map((line) => parseOrForbid(line)?.size > 0);
  return [...whole, lines.length < 8].some((is, at) => is && (at === 0 || whole[at - 1]));
}

/** A list with the value of each line, or else the one object or array in the file. */
function read(bytes) {
  if (bytes.length > MAX_BYTES) throw new Unreadable("larger than 128 MiB");
  const lines = linesOf(bytes);
  if (holdsLines(lines)) return limited(lines).map(parseOrForbid);
  const document = parse(decode(bytes));
  if (isObject(document) || Array.isArray(document)) return document;
  throw new Unreadable("neither a JSON object nor an array");
}

function limited(events) {
  if (events.length > MAX_EVENTS) throw new Unreadable("more than 1,000,000 events");
  return events;
}

function kindOf(document) {
  if (!isObject(document)) return "journal";
  const schema = get(document, "schema");
  if (isString(schema) && schema.startsWith("korgex-receipt")) return "receipt";
  if (schema === "korgcert@v1") return "korgcert";
  if (!document.has("events")) return "journal";
  return document.has("seal") ? "korgcert" : "receipt";
}

// ---- Zip archives (APPNOTE.TXT) ----

const LEDGER = "ledger.jsonl";
const ZIP = { member: 0x04034b50, listed: 0x02014b50, end: 0x06054b50, locator64: 0x07064b50, in64: 0xffffffff };
const GZIP_HEADER = Uint8Array.of(0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff);

const isZip = (bytes) => bytes[0] === 0x50 && bytes[1] === 0x4b;
const damaged = () => new Unreadable("the archive is damaged or cut short");

/** What the archive's directory lists. Nothing is unpacked yet. */
function listZip(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const inside = (at, size) => {
    if (at < 0 || at + size > bytes.length) throw damaged();
    return at;
  };
  const u16 = (at) => view.getUint16(inside(at, 2), true);
  const u32 = (at) => view.getUint32(inside(at, 4), true);
  const u64 = (at) => u32(at) + u32(at + 4) * 2 ** 32;
  let end = bytes.length - 22;
  while (u32(end) !== ZIP.end) if (--end < bytes.length - 22 - 0xffff) throw damaged();
  const end64 = end >= 20 && u32(end - 20) === ZIP.locator64 ? u64(end - 12) : null;
  const [start, length] = end64 === null ? [u32(end + 16), u32(end + 12)] : [u64(end64 + 48), u64(end64 + 40)];
  // Another reader would take bytes in between as an offset, and find other members.
  if (start + length !== (end64 ?? end)) throw damaged();
  const members = [];
  for (let at = start; at < start + length; at += 46 + u16(at + 28) + u16(at + 30) + u16(at + 32)) {
    if (u32(at) !== ZIP.listed) throw damaged();
    let extra = at + 46 + u16(at + 28);
    const name = new TextDecoder().decode(bytes.subarray(at + 46, extra));
    const wide = (value) => (value === ZIP.in64 ? u64((extra += 8) - 4) : value);
    for (const last = extra + u16(at + 30); extra < last && u16(extra) !== 1; ) extra += 4 + u16(extra + 2);
    const [size, packed, header] = [24, 20, 42].map((field) => wide(u32(at + field)));
    if (u32(header) !== ZIP.member) throw damaged();
    const method = u16(at + 10);
    if (u16(at + 8) & 1 || (method !== 0 && method !== 8)) throw new Unreadable("the archive is encrypted, or compressed in a way that korg does not write");
    const data = inside(header + 30 + u16(header + 26) + u16(header + 28), packed);
    members.push({ name, size, crc: u32(at + 16), deflated: method === 8, data: bytes.subarray(data, data + packed) });
  }
  return members;
}

/** Bytes as deflate's uncompressed blocks. */
function storedBlocks(data) {
  const blocks = [];
  for (let at = 0; at < data.length; at += 0xffff) {
    const block = data.subarray(at, at + 0xffff);
    blocks.push(Uint8Array.of(0, block.length, block.length >> 8, ~block.length, ~block.length >> 8), block);
  }
  return [...blocks, Uint8Array.of(1, 0, 0, 0xff, 0xff)];
}

/** A member's bytes. It is framed as gzip, so that the engine checks its CRC and its size. */
async function unpack({ size, crc, deflated, data }) {
  const trailer = Uint8Array.from([crc, size].flatMap((word) => [word, word >> 8, word >> 16, word >> 24]));
  const framed = new Blob([GZIP_HEADER, ...(deflated ? [data] : storedBlocks(data)), trailer]);
  const reader = framed.stream().pipeThrough(new DecompressionStream("gzip")).getReader();
  const whole = new Uint8Array(size);
  try {
    // `set` throws at the first byte past the stated size, so a false size unpacks no more.
    for (let at = 0, chunk; (chunk = (await reader.read()).value); at += chunk.length) whole.set(chunk, at);
  } catch {
    reader.cancel().catch(() => {});
    throw damaged();
  }
  return whole;
}

/** The ledger, texts and head of `korg export --blobs`, and its blobs still packed. */
async function openArchive(bytes) {
  if (bytes.length > MAX_BYTES) throw new Unreadable("larger than 128 MiB");
  const members = listZip(bytes);
  if (members.some(({ size }) => size > MAX_BYTES) || members.reduce((sum, { size }) => sum + size, 0) > MAX_UNPACKED_BYTES) {
    throw new Unreadable("the archive unpacks to more than 512 MiB, or a file in it to more than 128 MiB. Use korg verify");
  }
  const byName = new Map(members.map((member) => [member.name, member]));
  const ledgers = members.filter(({ name }) => name.split("/").at(-1) === LEDGER);
  if (ledgers.length !== 1 || byName.size !== members.length) throw new Unreadable(`the archive must hold one ${LEDGER}, and no name twice`);
  // An archive that was zipped again has a folder at its top.
  const top = ledgers[0].name.slice(0, -LEDGER.length);
  const file = (name) => byName.has(top + name) && unpack(byName.get(top + name));
  const blobs = members.filter(({ name }) => name.startsWith(`${top}blobs/`) && isHex(name.split("/").at(-1), 32));
  return { ledger: await file(LEDGER), texts: await file(`${LEDGER}.texts`), head: await file("head.json"), blobs };
}

/** The value of each line, without a last one that a crash tore. */
function readLedger(bytes) {
  const lines = limited(linesOf(bytes));
  const events = lines.map(parseOrForbid);
  const unended = !isBlank(bytes.subarray(bytes.lastIndexOf(0x0a) + 1));
  return unended && !(events.at(-1)?.size > 0) ? events.slice(0, -1) : events;
}

// ---- The verdict ----

class Findings {
  kind = null;
  events = [];
  envelope = null;
  // The texts by their hashes.
  texts = new Map();
  // The hashes of an archive's blobs, and the lists of changes among any blobs, by hash.
  blobs = null;
  changeLists = new Map();
  // The files of a certified patch, and the seqs whose texts are withheld as not behind it.
  files = [];
  withheld = [];
  problems = [];
  pinned = [];
  signers = [];
  notChecked = new Set();
  endProvenBy = null;

  get tip() {
    const hash = get(this.events.at(-1), "entry_hash");
    return isHex(hash, 32) ? hash : null;
  }

  /** Record a problem of the event at `index`, or of the whole file. */
  fail(check, message, index = null, seq = seqOf(this.events[index])) {
    if (this.problems.length === MAX_PROBLEMS) return;
    this.problems.push({ index, seq, check, message });
  }

  credit(pubkey, signed) {
    const last = this.signers.at(-1);
    if (last?.pubkey === pubkey && last.signed === signed) return;
    if (this.signers.length === MAX_SIGNERS) throw new Unreadable("more than 1,000 signers in turn");
    this.signers.push({ pubkey, signed, confirmed: this.pinned.includes(pubkey) });
  }
}

// ---- Events ----

function seqOf(event) {
  const seq = get(event, "seq_id");
  return isInteger(seq) ? seq : null;
}

const bodyOf = (event) => (isObject(get(event, "event")) ? event.get("event") : event);
const sessionOf = (event) => get(event, "metadata", "tags", "session");

const SESSION_BROKEN = "session_prev_hash does not name the session's event before";

/** Whether the event continues its session's own chain. `tips` keeps each session's last hash. */
function continuesSession(event, session, tips) {
  const expected = tips.get(session) ?? ZERO_HASH;
  tips.set(session, event.get("entry_hash"));
  return !event.has("session_prev_hash") || event.get("session_prev_hash") === expected;
}

/**
 * Returns each event's preimage, or null where the event does not have its hash. Nothing more is
 * held against such an event, and its stored hash carries on, so that one edit gives one problem.
 */
async function checkChain(found, key) {
  const hash = await hasher(key);
  const [preimages, sessionTips] = [[], new Map()];
  let previous = ZERO_HASH;
  if (!found.events.length) found.fail("chain", "the file holds no events");
  for (const [index, event] of found.events.entries()) {
    const fail = (message) => found.fail("chain", message, index);
    const flaw = flawIn(event) ?? (isObject(event) ? null : "not a JSON object");
    const preimage = flaw ? null : preimageOf(event);
    const stored = get(event, "entry_hash");
    const intact = !flaw && stored === (await hash(preimage));
    if (!intact) fail(flaw ?? "entry_hash mismatch (content was tampered)");
    if (!flaw && stored !== null && previous !== null && get(event, "prev_hash") !== previous) {
      fail("prev_hash does not name the event before (one was removed, added or moved)");
    }
    const session = sessionOf(event);
    if (!found.problems.length && isString(session) && !continuesSession(event, session, sessionTips)) {
      fail(SESSION_BROKEN);
    }
    previous = isHex(stored, 32) ? stored : null;
    preimages.push(intact ? preimage : null);
  }
  return preimages;
}

function checkCausality(found, preimages) {
  const all = new Set(found.events.map(seqOf));
  const seen = new Set();
  found.events.forEach((event, index) => {
    const fail = (message) => found.fail("dag", message, index);
    const seq = seqOf(event);
    if (seq !== null && seen.has(seq)) fail("seq_id appears twice");
    seen.add(seq);
    if (!preimages[index]) return;
    if (seq === null && event.has("seq_id")) fail("seq_id is not an integer");
    for (const cause of [get(event, "triggered_by"), get(event, "metadata", "triggered_by")]) {
      if (cause !== null && !(isInteger(cause) && seq !== null && cause < seq && all.has(cause))) {
        fail("triggered_by does not name an earlier event");
      }
    }
  });
}

/** Why this event may not follow one signed by `current`, or null. */
function successionFlaw(event, current) {
  const [named, body] = [get(event, "signer"), bodyOf(event)];
  const type = get(body, "event_type");
  if ((type === "LedgerCreated" || type === "SignerChanged") && get(body, "signer") !== named) {
    return `${type} is not signed by the key that it announces`;
  }
  if (current === null) return null;
  if (named === null) return "names no signer, though an earlier event does";
  if (type === "SignerChanged") return get(body, "previous") === current ? null : "SignerChanged names the wrong old key";
  return named === current ? null : "the signer changes without a SignerChanged event";
}

async function checkEventSignatures(found, preimages, pins) {
  let current = null;
  for (const [index, event] of found.events.entries()) {
    // The excerpt's check covers the original's signature.
    if (found.kind === "korgcert" && isObject(event) && event.has("korg_origin")) continue;
    if (!preimages[index]) {
      current = null;
      continue;
    }
    const fail = (message) => found.fail("event_sigs", message, index);
    const [named, flaw] = [get(event, "signer"), successionFlaw(event, current)];
    if (isHex(named, 32)) current = named;
    const signer = named ?? pins[0] ?? null;
    if (flaw) {
      fail(flaw);
    } else if (signer === null) {
      if (event.has("event_sig")) found.notChecked.add("Signatures of events that name no signer: pin a key to check them.");
    } else if (await signatureHolds(signer, get(event, "event_sig"), preimages[index])) {
      if (pins.some((pin) => pin !== signer)) fail("not signed by the pinned key");
      else found.credit(signer, "events");
    } else {
      fail("event_sig is missing or wrong");
    }
  }
}

// ---- Excerpts ----

/** The event as it stood in its ledger, or null. */
function originalOf(event) {
  const origin = get(event, "korg_origin");
  if (!isObject(origin) || origin.size !== ORIGIN_KEYS.length) return null;
  if (!ORIGIN_KEYS.every((key) => isString(origin.get(key)))) return null;
  const rest = without(event, "korg_origin", "prev_hash", "entry_hash");
  return ORIGIN_KEYS.some((key) => rest.has(key)) ? null : new Map([...rest, ...origin]);
}

async function checkOriginals(found, pin) {
  const hash = await hasher(null);
  const sessionTips = new Map();
  let before = null;
  for (const [index, event] of found.events.map(originalOf).entries()) {
    const fail = (message) => found.fail("excerpt", message, index);
    if (!event) return fail("korg_origin is missing or malformed");
    const [preimage, signer, session] = [preimageOf(event), event.get("signer"), sessionOf(event)];
    if (event.get("entry_hash") !== (await hash(preimage))) fail("the original event does not have its hash");
    else if (!(await signatureHolds(signer, event.get("event_sig"), preimage))) fail("the original signature is wrong");
    else if (pin && signer !== pin) fail("the original event is not signed by the pinned key");
    else found.credit(signer, "events");
    if (!continuesSession(event, (isString(session) && session) || "korg", sessionTips)) fail(SESSION_BROKEN);
    const step = (seqOf(event) ?? 0) - (seqOf(before) ?? 0);
    if (step <= 0) fail("seq_id does not rise");
    if (before && step === 1 && event.get("prev_hash") !== before.get("entry_hash")) {
      fail("the original prev_hash does not name the event before");
    }
    before = event;
  }
}

async function checkExcerpt(found, pin) {
  // Damage to the fresh chain has been reported, and would only be found again.
  if (found.problems.some((problem) => problem.check === "chain")) return;
  await checkOriginals(found, pin);
  const sessions = [...new Set(found.events.map(sessionOf))];
  const listed = get(found.envelope, "excerpt", "sessions");
  if (!sessions.every(isString) || canonical(sessions.sort(byCodePoint)) !== canonical(listed)) {
    found.fail("excerpt", "the events' sessions are not those that the excerpt lists");
  }
  if (!isString(get(found.envelope, "excerpt", "ledger_id"))) found.fail("excerpt", "the excerpt names no ledger");
  found.notChecked.add("Whether a session went on after its last event here: an excerpt's links cannot show that.");
}

function checkNoOrigins(found) {
  if (found.events.some((event) => isObject(event) && event.has("korg_origin"))) {
    found.fail("excerpt", "events have korg_origin, but the certificate names no excerpt");
  }
}

// ---- Receipts and certificates ----

function summarize(events) {
  const [agents, tools, files] = [new Set(), new Map(), new Set()];
  for (const body of events.map(bodyOf)) {
    const tool = get(body, "tool_name");
    if (isString(tool)) tools.set(tool, (tools.get(tool) ?? 0) + 1);
    agents.add(get(body, "source_agent"));
    files.add(get(body, "args", "file_path")).add(get(body, "args", "path"));
  }
  const sorted = (values) => [...values].filter(isString).sort(byCodePoint);
  const seqs = events.map(seqOf).filter(isInteger).sort((left, right) => left - right);
  const [first, last] = [seqs.at(0) ?? 0, seqs.at(-1) ?? 0];
  return new Map(Object.entries({ agents: sorted(agents), by_tool: tools, files: sorted(files), seq_first: first, seq_last: last }));
}

/** Check the envelope's `seal` or `signature`, which signs `message`. */
async function checkEnvelopeSignature(found, name, message, pin) {
  const [pubkey, sig] = ["pubkey", "sig"].map((key) => lowercase(get(found.envelope, name, key)));
  if (!message || !(await signatureHolds(pubkey, sig, message))) {
    return found.fail("signature", `the ${name} is missing or wrong`);
  }
  found.credit(pubkey, name);
  found.endProvenBy = name;
  if (pin && pubkey !== pin) found.fail("signature", `the ${name} is not by the pinned key`);
}

async function checkReceipt(found, pubkey) {
  const tip = get(found.envelope, "tip");
  if (tip !== null && tip !== found.tip) found.fail("tip", "tip is not the last event's hash");
  if (pubkey || get(found.envelope, "signature") !== null) {
    await checkEnvelopeSignature(found, "signature", isHex(tip, 32) && fromHex(tip), pubkey);
  }
  found.notChecked.add("A receipt's claim and its own summary: nothing signs them.");
}

/** Whether the event is a call whose recorded output showed that tests ran and none failed. */
function isPass(event) {
  const body = isObject(get(event, "event")) && get(event, "event").size ? get(event, "event") : event;
  const [type, result] = [get(body, "event_type"), get(body, "result")];
  const shows = (name) => get(body, "test_report", name) === true;
  const isCall = !isString(type) || type === "" || type === "AgentToolCall";
  const denied = isObject(result) && result.has("denied");
  return isCall && !denied && get(body, "success") !== false && shows("conclusive") && shows("ran") && !shows("failed");
}

function checkPasses(found, checks) {
  const stated = (Array.isArray(checks) ? checks : []).filter((check) => get(check, "result") === "passed");
  const shown = found.events.filter(isPass).map((event) => seqOf(event) ?? 0);
  if (canonical(stated.map((check) => get(check, "seq"))) !== canonical(shown)) {
    found.fail("attestation", "the attestation's passed checks are not the ones that the events show");
  }
  found.notChecked.add("The attestation, apart from which checks passed: only korg verify recomputes the rest.");
}

/** What a run's start, a cluster worker or a landing says of its sandbox, or null. */
function sandboxOf(event) {
  const body = isObject(get(event, "event")) && get(event, "event").size ? get(event, "event") : event;
  const [type, stated] = [get(body, "event_type"), get(body, "sandbox")];
  const starts = type === "RunStarted" || type === "WorkerPlaced";
  if (!starts && isString(type) && type !== "" && type !== "AgentToolCall") return null;
  if (isObject(stated) && stated.size) {
    const [name, gaps] = [get(stated, "name"), get(stated, "gaps")];
    return { name: isString(name) ? name : null, gaps: Array.isArray(gaps) && gaps.every(isString) ? gaps : null };
  }
  // korg 0.2 had one back end, and recorded only whether it was used.
  return starts ? { name: get(body, "confined") === true ? "bubblewrap" : null, gaps: null } : null;
}

/** Each different sandbox that the events name, in the order of first use. */
const sandboxesIn = (events) => [...new Map(events.map(sandboxOf).filter(Boolean).map((used) => [JSON.stringify(used), used])).values()];

const SSH_ARMOR = /^-----BEGIN SSH SIGNATURE-----\n([A-Za-z0-9+/=\n]+)-----END SSH SIGNATURE-----\n$/;
const hexOf = (text) => toHex(utf8(text));
const sshString = (hex) => (hex.length / 2).toString(16).padStart(8, "0") + hex;

/** Check an Ed25519 signature with SHA-512, as `ssh-keygen -Y sign` makes it (PROTOCOL.sshsig). */
async function checkSshSignature(found) {
  const fail = () => found.fail("ssh", "the SSH signature is wrong");
  const armored = get(found.envelope, "ssh_signature");
  let blob;
  try {
    blob = toHex(Uint8Array.from(atob(SSH_ARMOR.exec(isString(armored) && armored)[1]), (byte) => byte.charCodeAt(0)));
  } catch {
    return fail();
  }
  const [magic, type] = [hexOf("SSHSIG"), sshString(hexOf("ssh-ed25519"))];
  const scope = (namespace) => `${namespace}00000000${sshString(hexOf("sha512"))}`;
  const parts = blob.match(`^${magic}0000000100000033(${type}00000020(.{64}))${scope("(.*)")}00000053${type}00000040(.{128})$`);
  if (!parts) return found.notChecked.add("The SSH signature, which is unconfirmed: only korg verify checks its kind of key.");
  const [, key, pubkey, namespace, signature] = parts;
  const covered = without(found.envelope, "anchors", "ssh_signature").set("seal", get(found.envelope, "seal", "pubkey"));
  const digest = toHex(await crypto.subtle.digest("SHA-512", utf8(canonical(covered))));
  const signed = fromHex(magic + scope(namespace) + sshString(digest));
  if (namespace !== sshString(hexOf("korg-certificate")) || !(await signatureHolds(pubkey, signature, signed))) return fail();
  const fingerprint = btoa(String.fromCharCode(...new Uint8Array(await crypto.subtle.digest("SHA-256", fromHex(key)))));
  found.notChecked.add(`Whose SSH key signed it: SHA256:${fingerprint.slice(0, -1)} is unconfirmed without korg verify --allowed-signers.`);
}

async function checkCertificate(found, pubkey) {
  const field = (...keys) => get(found.envelope, ...keys);
  if (field("schema") !== "korgcert@v1") found.fail("signature", "the schema is not korgcert@v1");
  if (field("spec") !== "korg-ledger@v1") found.fail("signature", "the spec is not korg-ledger@v1");
  if (field("tip") !== found.tip) found.fail("tip", "tip is not the last event's hash");
  if (field("event_count") !== found.events.length) found.fail("summary", "event_count is not the number of events");
  if (canonical(field("summary")) !== canonical(summarize(found.events))) {
    found.fail("summary", "the summary does not match the events");
  }
  if (field("seal") !== null && field("seal", "alg") !== "ed25519") found.fail("signature", "the seal's alg is not ed25519");
  await checkEnvelopeSignature(found, "seal", utf8(canonical(without(found.envelope, "seal"))), pubkey);
  if (found.envelope.has("ssh_signature")) await checkSshSignature(found);
  found.notChecked.add("The claim: it is the signer's own prose.");
  if (field("attestation", "version") === 2) checkPasses(found, field("attestation", "checks"));
  else if (found.envelope.has("attestation")) found.notChecked.add("The attestation is sealed, but only korg verify recomputes it from the events.");
  if (found.envelope.has("change")) found.notChecked.add("The certified change is sealed, but only korg verify --against compares it with git.");
  if (field("change", "version") === 2) checkCredits(found, field("change", "files"));
}

/** Each file's label must fit its counts of lines, and its steps must be calls that changed files. */
function checkCredits(found, files) {
  const writes = (body) => isObject(body) && body.has("changes") && get(body, "event_type") === "AgentToolCall";
  const writing = new Set(found.events.filter((event) => writes(bodyOf(event))).map(seqOf));
  if (!Array.isArray(files)) return found.fail("attestation", "the change lists no files");
  for (const file of files) {
    const [path, by, lines, agentLines, steps] = ["path", "by", "lines", "agent_lines", "steps"].map((key) => get(file, key));
    const counted = isInteger(lines) && isInteger(agentLines) && agentLines >= 0 && agentLines <= lines;
    const fits = by === "agent" ? agentLines === lines : by === "mixed" || (by === "no agent" && agentLines === 0);
    const named = Array.isArray(steps) && steps.every((seq) => isInteger(seq) && writing.has(seq));
    if (counted && fits && named && (steps.length || (by !== "agent" && !agentLines))) found.files.push({ path: plain(path), by, lines, agentLines });
    else found.fail("attestation", "a file of the change is credited to more than its counts and steps show");
  }
  found.notChecked.add("Who changed each line: that is the signer's report.");
}

// ---- Texts ----

/** Takes the texts that a certificate holds. Each is a salt and a value, under the hash of both. */
async function takeCarriedTexts(found) {
  const [hash, texts] = [await hasher(null), found.envelope.has("texts") ? found.envelope.get("texts") : new Map()];
  if (!isObject(texts)) return found.fail("attestation", "a text does not match its hash");
  for (const [name, opening] of texts) {
    if (Array.isArray(opening) && name === (await hash(utf8(canonical(opening))))) found.texts.set(name, opening[1]);
    else found.fail("attestation", "a text does not match its hash");
  }
}

/** Takes a ledger's texts from the file that lay beside it. One that was erased begins with a space. */
async function takeTextsBeside(found, bytes) {
  const hash = await hasher(null);
  for (const [index, event] of found.events.entries()) {
    const place = get(event, "texts");
    if (!Array.isArray(place) || !place.every(isInteger) || place[0] + place[1] > bytes.length) continue;
    const stored = canonical(event);
    for (const line of linesOf(bytes.subarray(place[0], place[0] + place[1])).filter((each) => each[0] !== 0x20)) {
      const name = await hash(line);
      if (stored.includes(name)) found.texts.set(name, parseOrForbid(line)?.[1]);
      else found.fail("store", "text hash mismatch (content was tampered)", index);
    }
  }
}

/** The events with their texts in place. Notes which lack one, and what was forgotten. */
function withTexts(found) {
  const lacking = new Set();
  const fill = (value, event) => {
    const reference = get(value, "_ref");
    if (isString(reference) && reference.startsWith("salted:")) {
      const text = found.texts.get(reference.slice("salted:".length));
      if (text === undefined) lacking.add(event);
      return text ?? value;
    }
    if (Array.isArray(value)) return value.map((item) => fill(item, event));
    return isObject(value) ? new Map([...value].map(([key, item]) => [key, fill(item, event)])) : value;
  };
  const events = found.events.map((event) => (isObject(event) && event.has("texts") ? fill(event, event) : event));
  // A line itself shows a check's result, so a text that was withheld on purpose hides none.
  const stated = found.kind === "korgcert" && get(found.envelope, "excerpt", "withheld");
  const withheld = new Set(Array.isArray(stated) ? stated : []);
  for (const event of lacking) {
    if (!withheld.has(seqOf(event)) || get(bodyOf(event), "event_type") === "Gap") continue;
    lacking.delete(event);
    found.withheld.push(seqOf(event));
  }
  const note = (some, words) => some.length && found.notChecked.add(words(some.slice(0, 20).map(seqOf).join(", ")));
  const failed = [...lacking].filter((event) => get(bodyOf(event), "success") === false);
  const erasures = found.events.filter((event) => get(bodyOf(event), "event_type") === "Forgotten");
  note([...lacking], (seqs) => `Text of seq ${seqs}: it was forgotten or left out, and may hide a check.`);
  note(failed, (seqs) => `What failed at seq ${seqs}: its text is absent.`);
  note(erasures, (seqs) => `Text or files that were forgotten, as seq ${seqs} records.`);
  return events;
}

// ---- Blobs, and the files that changed ----

/** The `changes` of an event that changed the project's folder. A candidate only proposes its own. */
function changesOf(event) {
  const body = bodyOf(event);
  const applies = isObject(body) && body.has("after") && get(event, "metadata", "speculative") !== true;
  return applies ? get(body, "changes") : null;
}

/** Checks each blob against its name, and keeps those that are lists of changes. */
async function takeBlobs(found, blobs, check) {
  const hash = await hasher(null);
  const lists = new Set(found.events.map((event) => get(changesOf(event), "_ref")));
  for (const [name, bytesOf] of blobs) {
    const bytes = await bytesOf();
    if (name !== (await hash(bytes))) found.fail(check, `blob ${name.slice(0, 12)}: hash mismatch (content was tampered)`);
    else if (lists.has(`sha256:${name}`)) found.changeLists.set(`sha256:${name}`, parseOrForbid(bytes));
  }
}

function noteAbsentBlobs(found, events) {
  const references = events.flatMap((event) => get(bodyOf(event), "payload_refs") ?? []);
  const absent = new Set(references.map((each) => get(each, "sha256")).filter((name) => isHex(name, 32) && !found.blobs.has(name)));
  if (absent.size) found.notChecked.add(`${absent.size} ${absent.size === 1 ? "blob" : "blobs"} that the archive lacks.`);
  return absent.size;
}

/** Each file that the events record as changed, however it was changed, with what became of it. */
function changedFiles(found) {
  const files = new Map();
  for (const event of found.events) {
    const stated = changesOf(event);
    const changes = isObject(stated) ? found.changeLists.get(get(stated, "_ref")) : stated ?? [];
    if (!Array.isArray(changes)) found.notChecked.add("Which files some steps changed: their long lists are in blobs that are not here.");
    for (const change of Array.isArray(changes) ? changes : []) {
      // A name that is not UTF-8 is stored as hex.
      const hex = get(change, "path", "_str");
      const path = isString(hex) && /^([0-9a-f]{2})+$/.test(hex) ? new TextDecoder().decode(fromHex(hex)) : get(change, "path");
      if (!isString(path)) continue;
      const side = (name) => (isString(get(change, name)) ? `${get(change, name)} ${get(change, `${name}_mode`)}` : null);
      const file = files.get(path) ?? { before: side("before"), seqs: [] };
      file.seqs.push(seqOf(event));
      files.set(path, { ...file, after: side("after") });
    }
  }
  const status = ({ before, after }) => (before === after ? "unchanged" : !after ? "deleted" : before ? "modified" : "added");
  return [...files.keys()].sort(byCodePoint).map((path) => ({ path, status: status(files.get(path)), seqs: files.get(path).seqs }));
}

// ---- Hashes kept elsewhere ----

/** An archive's signed head names the last event that its ledger is known to have held. */
async function checkHead(found, bytes, preimages) {
  const [first, head] = [found.events[0], bytes && parseOrForbid(bytes)];
  const opens = get(first, "signer") && get(bodyOf(first), "event_type") === "LedgerCreated";
  if (preimages[0] && !opens) found.fail("head", "is not a signed LedgerCreated event", 0);
  // The first head is written after the first event, so a crash can come between them.
  if (!head) return found.events.length > 1 && found.fail("head", "the signed head is missing");
  const [ledger, seq, hash, sig] = ["ledger_id", "seq", "entry_hash", "sig"].map((key) => get(head, key));
  if (![ledger, hash, sig].every(isString) || !isInteger(seq)) return found.fail("head", "the signed head is unreadable");
  const index = found.events.findLastIndex((event) => seqOf(event) === seq);
  const message = utf8(canonical(new Map([["ledger_id", ledger], ["seq", seq], ["entry_hash", hash]])));
  const fail = (words) => found.fail("head", words, index);
  if (preimages[0] && get(bodyOf(first), "ledger_id") !== ledger) found.fail("head", "the signed head belongs to another ledger");
  else if (index < 0) found.fail("head", "the signed head names it, but it is missing (events were cut off)", null, seq);
  else if (get(found.events[index], "entry_hash") !== hash) fail("entry_hash differs from the signed head (the ledger was rewritten)");
  else if (!(await signatureHolds(get(found.events[index], "signer"), sig, message))) fail("the head is not signed by this event's signer");
  else if (index === found.events.length - 1) found.endProvenBy = "head";
}

function checkTip(found, tip) {
  const index = found.events.findLastIndex((event) => get(event, "entry_hash") === tip);
  if (found.tip === tip) found.endProvenBy = "tip";
  else if (index >= 0) found.fail("tip", "has the given tip's hash, but more events follow it", index);
  else found.fail("tip", "no event has the given tip's hash (events were cut off or rewritten)");
}

function checkAnchors(found, anchors) {
  if (!Array.isArray(anchors)) return found.fail("anchors", "anchors is not a list");
  const places = new Map(found.events.map((event, index) => [seqOf(event), index]).reverse());
  for (const anchor of anchors) {
    const [seq, hash, kind] = [seqOf(anchor), get(anchor, "entry_hash"), get(anchor, "anchor_kind")];
    const index = places.get(seq);
    if (seq === null || !isHex(hash, 32)) found.fail("anchors", "an anchor lacks its seq_id or entry_hash");
    else if (!places.has(seq)) found.fail("anchors", "is anchored but missing (events were cut off)", null, seq);
    else if (hash !== get(found.events[index], "entry_hash")) found.fail("anchors", "does not match its anchor", index);
    else if (index === found.events.length - 1) found.endProvenBy ??= "anchor";
    found.notChecked.add(
      kind === "rfc3161"
        ? "Time-stamp tokens: only their anchors' hashes were matched. korg verify --tsa-root checks them."
        : "Whether an anchor was published, in git or elsewhere: only its hash was matched.",
    );
  }
}

// ---- Putting it together ----

function hexOption(name, text) {
  if (!text) return null;
  if (!isHex(text.trim().toLowerCase(), 32)) throw new Unreadable(`${name} is not 64 hex digits`);
  return text.trim().toLowerCase();
}

function readAnchors(anchors) {
  if (Array.isArray(anchors)) return parse(JSON.stringify(anchors));
  const document = read(anchors);
  const list = isObject(document) ? [document] : document;
  if (!list.length || !list.every(isObject) || flawIn(list)) throw new Unreadable("the anchors cannot be read");
  return list;
}

function open(found, document) {
  found.kind = kindOf(document);
  if (found.kind === "journal") {
    found.events = isObject(document) ? [document] : limited(document);
    return;
  }
  const events = get(document, "events");
  found.events = Array.isArray(events) ? limited(events) : [];
  found.envelope = Object.assign(without(document, "events"), { repeated: document.repeated });
}

async function check(found, bytes, options) {
  if (!globalThis.crypto?.subtle) throw new Unsupported("this browser offers no Web Crypto here");
  const [pubkey, eventPubkey, tip] = ["pubkey", "eventPubkey", "tip"].map((name) => hexOption(name, options[name]));
  found.pinned = [pubkey, eventPubkey];
  const archive = isZip(bytes) && (await openArchive(bytes));
  open(found, archive ? readLedger(archive.ledger) : read(bytes));
  // In a receipt or certificate, `pubkey` pins its own signature, not those of its events.
  const pins = [found.kind === "journal" && pubkey, eventPubkey].filter(Boolean);

  const preimages = await checkChain(found, options.key);
  checkCausality(found, preimages);
  await checkEventSignatures(found, preimages, pins);
  if (tip) checkTip(found, tip);
  checkAnchors(found, readAnchors(options.anchors ?? []));
  if (found.kind === "korgcert") checkAnchors(found, get(found.envelope, "anchors") ?? []);
  if (archive) await checkHead(found, archive.head, preimages);

  const flaw = flawIn(found.envelope);
  if (flaw) return found.fail("signature", flaw);
  if (found.kind === "receipt") await checkReceipt(found, pubkey);
  if (found.kind === "korgcert") {
    await (found.envelope.has("excerpt") ? checkExcerpt(found, eventPubkey) : checkNoOrigins(found));
    await checkCertificate(found, pubkey);
    await takeCarriedTexts(found);
    const carried = isObject(get(found.envelope, "blobs")) ? [...found.envelope.get("blobs")] : [];
    await takeBlobs(found, carried.map(([name, text]) => [name, () => utf8(text)]), "attestation");
  }
  const texts = archive ? archive.texts : options.texts;
  if (texts && !found.problems.length) await takeTextsBeside(found, new Uint8Array(texts));
  if (archive) {
    const blobs = archive.blobs.map((member) => [member.name.split("/").at(-1), () => unpack(member)]);
    found.blobs = new Set(blobs.map(([name]) => name));
    await takeBlobs(found, blobs, "store");
  }
}

/**
 * Verify the bytes of a journal, its zip archive, a receipt or a certificate. The promise never rejects.
 *
 * `pubkey`, `eventPubkey` and `tip` are pins in hex, `key` is an HMAC key as text, and `anchors` is a
 * list of anchors or the bytes of an anchors file. `texts` is the bytes of a journal's `.texts` file.
 *
 * `status` is "valid", "invalid", "unreadable" (not JSON, or past a limit) or "unsupported" (no
 * Ed25519, or a float of more than 20 digits); the last two give why as the one problem.
 * `problems` holds the first 100, each with the `index` of its event in `events`, or null. An entry
 * of `events` that is no JSON object is given as an empty one. `summary` is recomputed,
 * and so is `changed`, the files that the events record as changed. `blobs` counts an archive's.
 */
export async function verify(bytes, options = {}) {
  const found = new Findings();
  let status;
  try {
    await check(found, bytes, options);
    status = found.problems.length ? "invalid" : "valid";
  } catch (error) {
    // What stops the engine itself, such as a lack of memory, says nothing about the file.
    status = error instanceof Unreadable ? "unreadable" : "unsupported";
    found.problems = [{ index: null, seq: null, check: "input", message: error.message }];
    found.signers = [];
  }
  const [claim, events] = [get(found.envelope, "claim"), withTexts(found)];
  const changed = status === "valid" ? changedFiles(found) : [];
  const blobs = status === "valid" && found.blobs ? { checked: found.blobs.size, absent: noteAbsentBlobs(found, events) } : null;
  const [issuer, issuedAt] = [get(found.envelope, "issuer", "agent"), get(found.envelope, "issued_at")];
  return {
    status,
    kind: found.kind,
    eventCount: found.events.length,
    tip: found.tip,
    problems: found.problems,
    signers: found.signers,
    summary: plain(summarize(found.events)),
    claim: isString(claim) ? claim : null,
    issuer: found.kind === "korgcert" && isString(issuer) ? issuer : null,
    issuedAt: found.kind === "korgcert" && isInteger(issuedAt) ? issuedAt : null,
    changed,
    blobs,
    excerpt: found.kind === "korgcert" ? plain(get(found.envelope, "excerpt")) : null,
    files: status === "valid" ? found.files : [],
    sandboxes: status === "valid" && found.kind === "korgcert" ? sandboxesIn(found.events) : [],
    withheld: found.withheld,
    endProvenBy: status === "valid" ? found.endProvenBy : null,
    notChecked: [...found.notChecked],
    events: events.map((event) => (isObject(event) ? plain(event) : {})),
  };
}
