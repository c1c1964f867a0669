// A file's lines, under the event that wrote each run of them.

import { html } from "./dom.js";
import { count } from "./format.js";
import { inspect } from "./state.js";

export function blamed({ lines, more }) {
  const runs = [];
  for (const line of lines) {
    const last = runs.at(-1);
    if (last?.[0].seq === line.seq && last[0].who === line.who) last.push(line);
    else runs.push([line]);
  }
  return [
    lines.length ? html("div.patch.blame", runs.map(run)) : html("p.faint", "The file is empty."),
    more > 0 && html("p.faint", `\`korg blame\` has ${count(more, "more line")}.`),
  ];
}

function run(lines) {
  const [{ seq, who, by_agent, why }] = lines;
  // Selecting some of the text is no wish to leave it.
  const onclick = () => getSelection().isCollapsed && inspect(seq);
  return html(
    seq ? "div.written" : "div",
    seq ? { onclick } : {},
    html(
      "div.line.small",
      seq && html("button.link", { "aria-label": `Go to event ${seq}` }, `#${seq}`),
      html(by_agent ? "strong" : "em", who),
      html("span.faint.cut.grow", { title: why }, why),
    ),
    html("div.code", lines.map(({ line, text }) => html("div", { "data-number": line }, text))),
  );
}
