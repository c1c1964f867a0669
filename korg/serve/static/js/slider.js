// The time slider. It selects a seq and opens the files there; it never changes the folder.

import { byId, fill } from "./dom.js";
import { state, update, watch } from "./state.js";

// A drag crosses many seqs, and the server is asked about only a few of them.
const DRAG_MS = 80;

const slider = byId("slider");
let dragging = null;

export function startSlider() {
  slider.addEventListener("input", () => {
    label(slider.valueAsNumber);
    dragging ??= setTimeout(() => {
      dragging = null;
      travel(slider.valueAsNumber);
    }, DRAG_MS);
  });
  watch(["project", "selected"], show);
}

const position = () => state.selected ?? state.project.tip;
const travel = (seq) => update({ selected: seq, tab: "files" });

export function stepTime(by) {
  const seq = position() + by;
  if (seq >= 1 && seq <= state.project.tip) travel(seq);
}

function show() {
  slider.disabled = !state.project.tip;
  slider.max = Math.max(state.project.tip, position());
  if (dragging) return;
  slider.value = position();
  label(position());
}

function label(seq) {
  const text = state.project.tip ? `#${seq} of ${slider.max}` : "no events";
  slider.setAttribute("aria-valuetext", text);
  fill(byId("position"), text);
}
