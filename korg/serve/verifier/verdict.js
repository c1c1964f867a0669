// What the verifier found. Nothing that an invalid file states about itself is shown as a finding.

import { byId, fill, html } from "../static/js/dom.js";
import { reveal, showTimeline } from "./timeline.js";
import { counted, listed, record, text } from "./values.js";

const PROBLEMS_SHOWN = 8;
const KINDS = { korgcert: "certificate", receipt: "receipt", journal: "journal" };
const SIGNED = { events: "signed events", seal: "sealed the certificate", signature: "signed the tip" };
const WITNESSES = { tip: "the expected tip", anchor: "an anchor", head: "the signed head", seal: "the seal", signature: "the signed tip" };
const FILES_SHOWN = 500;
const FILE_TONES = { added: "good", deleted: "bad", modified: "busy", unchanged: "idle" };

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
  const { blobs, changed } = verdict;
  const about = `${name} · ${counted(verdict.eventCount, "event")}${blobs ? ` · ${counted(blobs.checked, "blob")}` : ""}`;
  const lacking = blobs?.absent > 0 && html("p.warn.toned", `The archive lacks ${counted(blobs.absent, "blob")} that its events name.`);
  if (status === "valid") banner("good", `✓ Valid ${kind}`, html("p", about), caveat(verdict), lacking);
  else banner("bad", `✗ Invalid ${kind}`, html("p", about), problemList(verdict));
  const never = ["Whether the events are true, and tell all that happened.", !blobs && "Long values that the events keep in blobs."];
  const unchecked = html("ul.points", [...verdict.notChecked, ...never].filter(Boolean).map((line) => html("li", text(line, 1000))));
  fill(
    byId("findings"),
    status === "valid" && card("Who vouches for it", facts(vouching(verdict))),
    changed.length > 0 && card(`${counted(changed.length, "file")} recorded as changed`, changedList(verdict)),
    verdict.files.length > 0 && card("Who changed the lines, as the signer reports", html("ul.points", verdict.files.map(shareLine))),
    verdict.sandboxes.length > 0 && card("Where korg ran commands, as the events report", html("ul.points", verdict.sandboxes.map(sandboxLine))),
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

function vouching({ kind, signers, issuer, issuedAt, claim, excerpt, withheld, tip, endProvenBy }) {
  const whose = kind === "korgcert" ? "The issuer's own words: signed, but not checked." : "Neither signed nor checked.";
  const { ledger_id: ledger, sessions } = record(excerpt);
  const end = endProvenBy
    ? `Matches ${WITNESSES[endProvenBy]}.`
    : html("span.warn.toned", "Unproven: later events could have been cut off.");
  const issued = new Date(issuedAt === null ? NaN : issuedAt * 1000).toJSON()?.replace(/T(.{5}).*/, " $1 UTC");
  return [
    issuer && ["Issuer", html("b", text(issuer)), issued && ` on ${issued}`, html("p.faint.small", "The name and time that the signer gave. Only the key proves who it is.")],
    ["Signer", signers.length ? signers.map(signerLine) : "none"],
    claim && ["Claim", html("blockquote", text(claim, 4000)), html("p.faint.small", whose)],
    excerpt && ["Excerpt", `Only the events of ${listed(sessions)}, from what the issuer names as ledger ${text(ledger)}.`],
    withheld.length > 0 && ["Withheld", `The texts of ${counted(withheld.length, "event")} that are not behind the diff. Their checks and gaps still count.`],
    ["Tip", html("code", text(tip))],
    ["End", end],
  ];
}

function changedList({ changed, events }) {
  const places = new Map(events.map((event, index) => [event.seq_id, index]));
  const rows = changed.slice(0, FILES_SHOWN).map(({ path, status, seqs }) => {
    const step = html("button.link", { onclick: () => reveal(places.get(seqs.at(-1))) }, `step ${seqs.at(-1)}`);
    const words = status === "unchanged" ? "changed back" : status;
    return html("li", html(`span.badge.${FILE_TONES[status]}`, words), html("code.grow", text(path, 1000)), step);
  });
  const more = changed.length - rows.length;
  return html("ul.changed", rows, more > 0 && html("li.faint", `… and ${counted(more, "more file")}`));
}

function shareLine({ path, by, lines, agentLines }) {
  const share = lines ? `, ${Math.floor((100 * agentLines) / lines)}% by agents (${agentLines} of ${counted(lines, "line")})` : "";
  return html("li", html("code", text(path, 1000)), ` ${by}${share}`);
}

function sandboxLine({ name, gaps }) {
  if (name === null) return html("li.warn.toned", "unconfined, with all of the user's rights");
  const title = `confined by ${text(name)}${gaps ? "" : "; what that could not enforce was not recorded"}`;
  return html("li", title, gaps?.map((gap) => html("p.faint.small", `not enforced: ${text(gap, 400)}`)));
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
    summary.files.length > 0 && ["Files named", listed(summary.files)],
    ["Seqs", `${summary.seq_first} to ${summary.seq_last}`],
  ];
  return card("Summary, recomputed from the events", facts(pairs));
}
