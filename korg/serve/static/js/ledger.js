// The ledger as a causal tree. It follows the tail until the user scrolls up.

import { arrange, byId, fill, html } from "./dom.js";
import { clock, count } from "./format.js";
import { actor, badge, hue } from "./looks.js";
import { followTail, holdStill, loadAround, loadNewer, loadOlder, pages } from "./pages.js";
import { narrow, select, shownSeq, state, watch } from "./state.js";
import { changes, stepActions } from "./steps.js";

const TYPING_MS = 150;
const STEERING_MS = 1000;

const list = byId("rows");
const scroller = byId("scroller");
// Elements by their row's JSON: a refresh makes only those that changed.
let made = new Map();
// Set while the page of a selected event is on its way.
let revealing = false;
let lastTop = 0;
// Until then, a move of the list is the user's. A pane that changes size moves it too.
let steeredUntil = 0;

export function startLedger() {
  let typing;
  byId("search").addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => narrow({ text: target.value.trim() }), TYPING_MS);
  });
  scroller.addEventListener("scroll", scrolled);
  scroller.addEventListener("wheel", steer, { passive: true });
  scroller.addEventListener("pointerdown", () => (steeredUntil = Infinity));
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, () => steeredUntil === Infinity && steer());
  }
  addEventListener("keydown", ({ key }) => ["PageUp", "Home", " "].includes(key) && steer());
  new ResizeObserver(() => pages.following && scrollTo(scroller.scrollHeight)).observe(scroller);
  watch(["rows"], show);
  watch(["selected", "view"], () => state.view === "ledger" && reveal());
  watch(["project"], showLatest);
}

/** The row of `seq`. A step's start is part of the row that closes it. */
export function rowOf(seq) {
  return seq ? state.rows.find((row) => row.seq === seq || row.started === seq) : undefined;
}

export function move(by) {
  const from = state.rows.indexOf(rowOf(shownSeq()));
  if (from + by < 0) loadOlder();
  if (from + by >= state.rows.length) loadNewer();
  const row = state.rows[state.selected === null ? from : from + by];
  if (row) select(row.seq);
}

export function goToLatest() {
  select(null);
  followTail();
}

function show() {
  const ends = [list.firstElementChild, list.lastElementChild].filter(Boolean);
  const anchors = ends.map(({ id, offsetTop }) => ({ id, offsetTop }));
  const earlier = made;
  made = new Map(
    state.rows.map((row) => {
      // The tree is drawn from the page's oldest row, so one new event can shift every line.
      const print = JSON.stringify({ ...row, lines: null, parent: null });
      const item = earlier.get(print) ?? element(row);
      const tree = item.querySelector(".tree");
      if (tree.textContent !== row.lines) tree.textContent = row.lines;
      return [print, item];
    }),
  );
  arrange(list, [...made.values()]);
  byId("older").hidden = pages.older === null;
  byId("newer").hidden = pages.before === null;
  byId("no-rows").hidden = state.rows.length > 0;
  fill(byId("no-rows"), emptiness());
  const chosen = mark();
  const anchor = anchors.find(({ id }) => byId(id));
  if (pages.following) scrollTo(scroller.scrollHeight);
  else if (revealing && chosen) scrollTo(chosen.offsetTop - scroller.clientHeight / 2);
  // Rows come or go above, and what was being read stays where it was.
  else if (anchor) scrollTo(lastTop + byId(anchor.id).offsetTop - anchor.offsetTop);
  revealing = false;
  showLatest();
}

function emptiness() {
  if (pages.searching) return "Searching…";
  return state.project.tip ? "No event matches." : "Nothing is recorded yet.";
}

function element(row) {
  const trouble = row.failed ? "bad" : "busy";
  return html(
    `li.row${row.abandoned ? ".abandoned" : row.undone ? ".undone" : ""}`,
    // Not on click: a refresh between the press and the release would swallow that.
    { id: `row-${row.seq}`, role: "option", onpointerdown: () => select(row.seq) },
    html("span.seq", row.seq),
    html(`span.who.cut.${hue(row.persona, actor(row))}`, { title: actor(row) }, actor(row)),
    html("span.tree", { "aria-hidden": "true" }, row.lines),
    html("span.what.cut.grow.faint", html("span.action", row.action), html("span", row.detail)),
    row.checkpoints.map((name) => html("span.badge.checkpoint.cut", { title: `Checkpoint ${name}` }, name)),
    row.trouble && html(`span.trouble.cut.toned.small.${trouble}`, row.trouble),
    row.lost && html("span.trouble.cut.toned.small.bad", { title: row.lost }, `! ${row.lost}`),
    row.place && html("span.cut.faint.small", { title: row.place }, row.place_label),
    changes(row),
    row.undone && badge("undone"),
    stepActions(row),
    html("time", clock(row.time)),
  );
}

/** Mark the selected row, and return its element if it is loaded. */
function mark() {
  const chosen = byId(`row-${rowOf(state.selected)?.seq}`);
  list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  chosen?.setAttribute("aria-selected", "true");
  list.setAttribute("aria-activedescendant", chosen?.id ?? "");
  return chosen;
}

function reveal() {
  const chosen = mark();
  chosen?.scrollIntoView({ block: "nearest" });
  if (chosen) steer();
  scrolled();
  revealing = !chosen && state.selected !== null;
  if (revealing) loadAround(state.selected);
}

function scrollTo(top) {
  scroller.scrollTop = top;
  lastTop = scroller.scrollTop;
}

function steer() {
  steeredUntil = performance.now() + STEERING_MS;
}

function scrolled() {
  const top = scroller.scrollTop;
  const atEnd = scroller.scrollHeight - scroller.clientHeight - top < 4;
  if (top < lastTop && !atEnd && performance.now() < steeredUntil) holdStill();
  if (pages.following && !atEnd && top < lastTop) return scrollTo(scroller.scrollHeight);
  if (top > lastTop && atEnd && !pages.following && pages.before === null) followTail();
  lastTop = top;
  showLatest();
}

function showLatest() {
  const unseen = state.project.tip - pages.seen;
  byId("latest").hidden = pages.following;
  fill(byId("latest"), unseen > 0 ? `↓ ${count(unseen, "new event")}` : "↓ Latest");
}
