// The dialog that confirms an action, or just explains something.

import { byId, fill, html } from "./dom.js";
import { sentences } from "./notices.js";

const dialog = byId("ask");

/** With `verb`, a button runs `act`. If that fails, the dialog stays open and says why. */
export function ask({ title, body, verb, act }) {
  const problem = html("p.problem", { role: "alert" });
  // The harmless button has the focus, so that a stray Enter changes nothing.
  const cancel = html("button", { onclick: () => dialog.close() }, verb ? "Cancel" : "Close");
  const confirm = verb && html("button.primary", { onclick: run }, verb);

  async function run() {
    confirm.disabled = true;
    try {
      await act();
      if (confirm.isConnected) dialog.close();
    } catch (error) {
      fill(problem, sentences(error));
      confirm.disabled = false;
    }
  }

  const actions = html("div.actions.line", cancel, confirm);
  fill(dialog, html("div.stack", html("h1", { id: "ask-title" }, title), body, problem, actions));
  dialog.showModal();
  const input = dialog.querySelector("input");
  input?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    confirm.click();
  });
  (input ?? cancel).focus();
}

/** A line to type, for a dialog's body. It gets the focus, and Enter in it confirms. */
export function field(title, placeholder) {
  const input = html("input", { type: "text", placeholder, spellcheck: "false" });
  return { label: html("label", title, input), value: () => input.value.trim() };
}
