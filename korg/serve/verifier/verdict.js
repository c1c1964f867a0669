// What the verifier found. Nothing that an invalid file states about itself is shown as a finding.

import { byId, fill, html } from "../static/js/dom.js";
import { reveal, showTimeline } from "./timeline.js";
import { counted, listed, record, text } from "./values.js";

const PROBLEMS_SHOWN = 8;
const KINDS = { korgcert: "certificate", receipt: "receipt", journal: "journal" };
const SIGNED = { events: "signed events", seal: "sealed the certificate", signature: "signed the tip" };
const WITNESSES = { tip: "the expected tip", anchor: "an anchor", seal: "the seal", signature: "the signed tip" };
const NEVER_CHECKED = [
  "Whether the events are true, and tell all that happened.",
  "Long values that the events keep in blobs.",
];

/** A state with no findings: work in progress, or why there is no verdict. */
export function showStatus(tone, outcome, ...lines) {
  banner(tone, outcome, lines.map((line) => html("p", line)));
  fill(byId("findings"));
  showTimeline([], []);
}

export function showVerdict(name, verdict) {
  const { status, problems, events } = verdict;
  if (status !== "valid" && status !== "invalid") {
    const outcome = status === "unreadable" ? "Cannot be read" : "Cannot be checked here";
    showStatus("warn", outcome, name, ...problems.map(({ message }) => text(message, 1000)));
    return;
  }
  const kind = KINDS[verdict.kind];
  const about = `${name} · ${counted(verdict.eventCount, "event")}`;
  if (status === "valid") banner("good", `✓ Valid ${kind}`, html("p", about), caveat(verdict));
  else banner("bad", `✗ Invalid ${kind}`, html("p", about), problemList(verdict));
  const unchecked = html("ul.points", [...verdict.notChecked, ...NEVER_CHECKED].map((line) => html("li", text(line, 1000))));
  fill(
    byId("findings"),
    status === "valid" && card("Who vouches for it", facts(vouching(verdict))),
    verdict.files.length > 0 && card("Who changed the lines, as the signer reports", html("ul.points", verdict.files.map(shareLine))),
    html("div.pair", status === "valid" && summaryCard(verdict.summary), card("Not checked", unchecked)),
  );
  showTimeline(events, problems);
}

function banner(tone, outcome, ...rest) {
  fill(byId("verdict"), html(`section.card.stack.${tone}`, html("p.outcome.toned", outcome), rest));
}

const card = (title, content) => html("section.card.stack", html("h2", title), content);
const facts = (pairs) => html("dl.facts", pairs.filter(Boolean).map(([label, ...rest]) => [html("dt", label), html("dd", rest)]));

function caveat({ signers }) {
  if (signers.some(({ confirmed }) => confirmed)) return null;
  const why = signers.length ? "The signer is unconfirmed" : "No signature was checked";
  return html("p.warn.toned", `${why}, so anyone could have made this file. Pin a key that you trust.`);
}

function problemList({ problems }) {
  const items = problems.slice(0, PROBLEMS_SHOWN).map(({ index, seq, message }) => {
    const place = seq === null ? index !== null && `event ${index + 1}` : `seq ${seq}`;
    const link = index === null ? place : html("button.link", { onclick: () => reveal(index) }, place);
    return html("li", link, place && ": ", text(message, 1000));
  });
  return html("ul.points", items, problems.length > PROBLEMS_SHOWN && html("li", "… and more"));
}

function vouching({ kind, signers, claim, excerpt, withheld, tip, endProvenBy }) {
  const whose = kind === "korgcert" ? "The issuer's own words: signed, but not checked." : "Neither signed nor checked.";
  const { ledger_id: ledger, sessions } = record(excerpt);
  const end = endProvenBy
    ? `Matches ${WITNESSES[endProvenBy]}.`
    : html("span.warn.toned", "Unproven: later events could have been cut off.");
  return [
    ["Signer", signers.length ? signers.map(signerLine) : "none"],
    claim && ["Claim", html("blockquote", text(claim, 4000)), html("p.faint.small", whose)],
    excerpt && ["Excerpt", `Only the events of ${listed(sessions)}, from what the issuer names as ledger ${text(ledger)}.`],
    withheld.length > 0 && ["Withheld", `The texts of ${counted(withheld.length, "event")} that are not behind the diff. Their checks and gaps still count.`],
    ["Tip", html("code", text(tip))],
    ["End", end],
  ];
}

function shareLine({ path, by, lines, agentLines }) {
  const share = lines ? `, ${Math.floor((100 * agentLines) / lines)}% by agents (${agentLines} of ${counted(lines, "line")})` : "";
  return html("li", html("code", text(path, 1000)), ` ${by}${share}`);
}

function signerLine({ pubkey, signed }, _, signers) {
  // A pin of the seal's key also confirms that key where it signed events.
  const pinned = signers.some((signer) => signer.confirmed && signer.pubkey === pubkey);
  const trust = pinned ? html("span.badge.good", "pinned") : html("span.badge.warn", "unconfirmed");
  return html("p", html("code", text(pubkey)), ` ${SIGNED[signed]} `, trust);
}

function summaryCard(summary) {
  const tools = Object.entries(summary.by_tool).map(([tool, calls]) => `${text(tool)} (${calls})`);
  const pairs = [
    ["Agents", listed(summary.agents)],
    ["Tools", listed(tools)],
    ["Files", listed(summary.files), html("p.faint.small", "Only those that a call names. A command can change others.")],
    ["Seqs", `${summary.seq_first} to ${summary.seq_last}`],
  ];
  return card("Summary, recomputed from the events", facts(pairs));
}
