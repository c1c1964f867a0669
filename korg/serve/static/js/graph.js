// The causal graph of the loaded rows: time runs to the right, and each actor has a lane.

import { byId, draw, html, svg } from "./dom.js";
import { rowOf } from "./ledger.js";
import { actor, hue } from "./looks.js";
import { pages } from "./pages.js";
import { select, shownSeq, state, watch } from "./state.js";

// These three match `.lanes` in panes.css.
const LANE = 20;
const MARGIN = 8;
const LABELS = 132;
// The distance between events, which stretches so that a short run fills the pane.
const STEP = { least: 9, most: 36 };

const place = byId("graph");

export function startGraph() {
  watch(["rows"], show);
  watch(["selected"], () => mark()?.scrollIntoView({ block: "nearest", inline: "nearest" }));
  new ResizeObserver(show).observe(byId("graph-pane"));
}

export function toggleGraph() {
  byId("graph-pane").hidden = !byId("graph-pane").hidden;
}

export function goToCause() {
  const cause = rowOf(shownSeq())?.parent;
  if (cause) select(cause);
}

export function goToEffect() {
  const seq = rowOf(shownSeq())?.seq;
  const effect = state.rows.find((row) => row.parent === seq);
  if (effect) select(effect.seq);
}

function show() {
  const rows = state.rows.toSorted((a, b) => a.seq - b.seq);
  const room = byId("graph-pane").clientWidth - LABELS - 3 * MARGIN;
  draw(place, [rows, room], () =>
    rows.length ? picture(rows, room) : html("p.empty", "The causal graph has no events to show."),
  );
  const chosen = mark();
  if (pages.following) place.scrollLeft = place.scrollWidth;
  else chosen?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function picture(rows, room) {
  const hues = new Map(rows.map((row) => [actor(row), hue(row.persona, actor(row))]));
  const lanes = [...hues.keys()];
  const step = Math.min(STEP.most, Math.max(STEP.least, room / rows.length));
  const level = (lane) => MARGIN + LANE * (lane + 0.5);
  const spots = new Map(
    rows.map((row, i) => {
      const spot = { x: MARGIN + step * (i + 0.5), y: level(lanes.indexOf(actor(row))) };
      return [row.seq, { ...spot, row, hue: hues.get(actor(row)) }];
    }),
  );
  const width = Math.max(room, step * rows.length) + MARGIN;
  return [
    html("ul.lanes", lanes.map((name) => html(`li.who.cut.${hues.get(name)}`, { title: name }, name))),
    svg(
      "svg",
      { width, height: 2 * MARGIN + LANE * lanes.length, role: "group" },
      lanes.map((_, i) => svg("line.track", { x2: width, y1: level(i), y2: level(i) })),
      [...spots.values()].map((spot) => edge(spots.get(spot.row.parent), spot, step)),
      [...spots.values()].map(node),
    ),
  ];
}

/** Along the cause's lane, and then over to the effect's in the last step. */
function edge(from, to, step) {
  if (!from) return null;
  const turn = to.x - step;
  const d = `M${from.x} ${from.y}H${turn}C${to.x} ${from.y} ${turn} ${to.y} ${to.x} ${to.y}`;
  return svg(`path.edge.${to.hue}`, { d, id: `edge-${to.row.seq}` });
}

function node({ x, y, row, hue }) {
  const kinds = ["changed", "failed", "abandoned"].filter((kind) => row[kind]);
  const shape = row.changed
    ? svg("rect.mark", { x: -3.5, y: -3.5, width: 7, height: 7, rx: 1 })
    : svg("circle.mark", { r: 3 });
  return svg(
    ["g.node", hue, ...kinds].join("."),
    {
      id: `node-${row.seq}`,
      role: "button",
      transform: `translate(${x} ${y})`,
      onpointerdown: () => select(row.seq),
    },
    svg("title", `#${row.seq} ${row.action} ${row.detail}`),
    svg("circle.halo", { r: 7.5 }),
    shape,
  );
}

/** Mark the selected node and the chain of causes that led to it, and return the node. */
function mark() {
  place.querySelector("[aria-pressed]")?.removeAttribute("aria-pressed");
  for (const lit of place.querySelectorAll(".cause")) lit.classList.remove("cause");
  const chosen = rowOf(state.selected);
  // A cause always comes earlier. In a forged ledger it may not, and the walk must still end.
  for (let row = chosen; row?.parent < row?.seq; row = rowOf(row.parent)) {
    byId(`edge-${row.seq}`)?.classList.add("cause");
  }
  const marked = byId(`node-${chosen?.seq}`);
  marked?.setAttribute("aria-pressed", "true");
  return marked;
}
