// What the verifier found. Nothing that an invalid file states about itself is shown as a finding.

import { byId, fill, html } from "../static/js/dom.js";
import { reveal, showTimeline } from "./timeline.js";
import { counted, listed, record, text } from "./values.js";

const PROBLEMS_SHOWN = 8;
const KINDS = { korgcert: "certificate", receipt: "receipt", journal: "journal" };
const SIGNED = { events: "signed events", seal: "sealed the certificate", signature: "signed the tip" };
const WITNESSES = { tip: "the expected tip", anchor: "an anchor", seal: "the seal", signature: "the signed tip" };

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
  const unchecked = html("ul.points", verdict.notChecked.map((line) => html("li", text(line, 1000))));
  fill(
    byId("findings"),
    status === "valid" && card("Who vouches for it", facts(vouching(verdict))),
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

function problemList({ problems, events }) {
  const items = problems.slice(0, PROBLEMS_SHOWN).map(({ index, message }) => {
    const shown = Number.isInteger(index) && index < events.length;
    const link = shown && html("button.link", { onclick: () => reveal(index) }, "Show the event");
    return html("li", text(message, 1000), " ", link);
  });
  return html("ul.points", items, problems.length > PROBLEMS_SHOWN && html("li", "… and more"));
}

function vouching({ kind, signers, claim, excerpt, tip, endProvenBy }) {
  const whose = kind === "korgcert" ? "The issuer's own words: signed, but not checked." : "Neither signed nor checked.";
  const { ledger_id: ledger, sessions } = record(excerpt);
  const end = endProvenBy
    ? `Matches ${WITNESSES[endProvenBy]}.`
    : html("span.warn.toned", "Unproven: later events could have been cut off.");
  return [
    ["Signer", signers.length ? signers.map(signerLine) : "none"],
    claim && ["Claim", html("blockquote", text(claim, 4000)), html("p.faint.small", whose)],
    excerpt && ["Excerpt", `Only ${listed(sessions)}, of the ledger ${text(ledger)}.`],
    ["Tip", html("code", text(tip))],
    ["End", end],
  ];
}

function signerLine({ pubkey, signed, confirmed }) {
  const trust = confirmed ? html("span.badge.good", "pinned") : html("span.badge.warn", "unconfirmed");
  return html("p", html("code", text(pubkey)), ` ${SIGNED[signed]} `, trust);
}

function summaryCard(summary) {
  const tools = Object.entries(summary.by_tool).map(([tool, calls]) => `${text(tool)} × ${calls}`);
  const pairs = [
    ["Agents", listed(summary.agents)],
    ["Tools", listed(tools)],
    ["Files", listed(summary.files)],
    ["Seqs", `${summary.seq_first} to ${summary.seq_last}`],
  ];
  return card("Summary, recomputed from the events", facts(pairs));
}
