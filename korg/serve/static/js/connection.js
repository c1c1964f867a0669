// The live link to the server. An event only says "look again": every pane reads the server's
// own projections, so nothing that happened while the link was down can be missed.

import { address, get, token } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { beat, update } from "./state.js";

const LOST = "Connection lost, retrying";
const RETRY_MS = 1000;
// A leader that dies writes no event.
const IDLE_MS = 5000;

let idle;

export async function connect() {
  if (!token()) return lock("This page needs a token.");
  let project;
  try {
    project = await get("project");
  } catch (error) {
    if (error.status === 401) return lock("The server does not accept this page's token.");
    return retry(error.status ? error.message : LOST);
  }
  byId("cockpit").hidden = false;
  update({ project });
  beat();
  const stream = new EventSource(address("events", { token: token(), after: project.tip }));
  stream.onmessage = beat;
  stream.onopen = () => {
    show("good", "Live");
    idle = setInterval(() => document.hidden || beat(), IDLE_MS);
  };
  // EventSource gives up for good on some failures and never says why, so the retry is ours.
  stream.onerror = () => {
    stream.close();
    retry(LOST);
  };
}

function retry(reason) {
  clearInterval(idle);
  byId("cockpit").hidden = false;
  show("bad", reason);
  setTimeout(connect, RETRY_MS);
}

function show(tone, text) {
  const place = byId("connection");
  if (place.textContent !== text) fill(place, html(`span.badge.${tone}`, text));
}

function lock(reason) {
  document.title = "korg";
  byId("cockpit").hidden = true;
  byId("locked").hidden = false;
  fill(byId("locked-reason"), reason);
}
