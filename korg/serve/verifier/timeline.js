// The events, one at a time. Only the rows around the selected one exist, however long the file is.

import { byId, fill, html } from "../static/js/dom.js";
import { record, text } from "./values.js";

const ROWS = 15;
const EVENT_CHARACTERS = 20_000;
const TELLING_ARGS = ["prompt", "command", "cmd", "pattern", "query", "path", "file_path", "url"];

const timeline = { events: [], problems: [], at: 0, top: 0 };

export function showTimeline(events, problems) {
  const placed = problems.filter(({ index }) => index !== null);
  Object.assign(timeline, { events, problems: placed.sort((a, b) => a.index - b.index), top: 0 });
  byId("timeline").hidden = !events.length;
  byId("slider").max = events.length - 1;
  select(placed[0]?.index ?? 0);
}

export function reveal(index) {
  select(index);
  byId("rows").focus();
}

function select(index) {
  const { events } = timeline;
  if (!events.length) return;
  const at = (timeline.at = Math.max(0, Math.min(index, events.length - 1)));
  if (at < timeline.top || at >= timeline.top + ROWS) {
    const centred = at - Math.floor(ROWS / 2);
    timeline.top = Math.max(0, Math.min(centred, events.length - ROWS));
  }
  const shown = events.slice(timeline.top, timeline.top + ROWS);
  fill(byId("rows"), shown.map((event, offset) => eventRow(event, timeline.top + offset)));
  byId("rows").setAttribute("aria-activedescendant", `row-${at}`);
  byId("slider").value = at;
  fill(byId("position"), `${(at + 1).toLocaleString("en")} of ${events.length.toLocaleString("en")}`);
  fill(
    byId("event"),
    problemsAt(at).map(({ message }) => html("p.problem", text(message, 1000))),
    // What happened comes before its hashes.
    html("pre.block", text({ event: undefined, ...events[at] }, EVENT_CHARACTERS, 2)),
  );
}

const problemsAt = (index) => timeline.problems.filter((problem) => problem.index === index);

function eventRow(event, index) {
  const body = record(event.event ?? event);
  const args = record(body.args ?? body.input);
  const detail = TELLING_ARGS.map((name) => args[name]).find(Boolean) ?? body.reason ?? body.tool ?? "";
  const broken = problemsAt(index).length > 0;
  const selected = String(index === timeline.at);
  return html(
    broken ? "li.row.bad" : "li.row",
    { id: `row-${index}`, role: "option", "aria-selected": selected, onclick: () => select(index) },
    html("span.seq.cut", text(event.seq_id ?? "?")),
    html("span.what.cut.grow", html("b", text(body.tool_name ?? body.event_type ?? "event")), html("span.faint", text(detail))),
    body.success === false && html("span.badge.warn", "failed"),
    broken && html("span.badge.bad", "problem"),
  );
}

function nextProblem() {
  const { problems, at } = timeline;
  return (problems.find(({ index }) => index > at) ?? problems[0])?.index ?? at;
}

const by = (steps) => () => timeline.at + steps;
const KEYS = { j: by(1), k: by(-1), g: () => 0, G: () => Infinity, p: nextProblem };
// Outside the list, these scroll the page.
const LIST_KEYS = { ArrowDown: by(1), ArrowUp: by(-1), PageDown: by(ROWS), PageUp: by(-ROWS), Home: KEYS.g, End: KEYS.G };

addEventListener("keydown", (press) => {
  if (press.ctrlKey || press.metaKey || press.altKey || press.target.type === "text") return;
  const target = KEYS[press.key] ?? (press.target === byId("rows") && LIST_KEYS[press.key]);
  if (!target) return;
  press.preventDefault();
  select(target());
});
byId("slider").addEventListener("input", ({ target }) => select(target.valueAsNumber));
byId("previous").addEventListener("click", () => select(timeline.at - 1));
byId("next").addEventListener("click", () => select(timeline.at + 1));
