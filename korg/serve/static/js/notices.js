// What an action did, or why it did not, in a corner for a few seconds.

import { byId, html } from "./dom.js";

export function tell(message) {
  show(html("div.notice.pane.good", message), 4000);
}

export function complain({ message, hint }) {
  show(html("div.notice.pane.bad", html("p", message), hint && html("p.faint", hint)), 10_000);
}

export const sentences = ({ message, hint }) => (hint ? `${message} ${hint}` : message);

function show(notice, ms) {
  byId("notices").append(notice);
  notice.addEventListener("click", () => notice.remove());
  setTimeout(() => notice.remove(), ms);
}
