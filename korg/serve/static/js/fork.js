// Forking the selected event into a new folder.

import { post } from "./api.js";
import { ask, field } from "./ask.js";
import { html } from "./dom.js";
import { complain, tell } from "./notices.js";
import { beat } from "./state.js";

export function fork(seq) {
  const folder = field("New folder", "../another-try");

  async function act() {
    const made = await post("fork", { seq, folder: folder.value() });
    const outcome = `Forked at #${seq} into ${made.folder}`;
    if (made.warning) complain({ message: made.warning, hint: outcome });
    else tell(outcome);
    beat();
  }

  const note = "It gets the files as they were then, without the ignored ones, and a history of its own. A relative path starts in the project.";
  ask({ title: `Fork at #${seq}`, body: [html("p.faint", note), folder.label], verb: "Fork", act });
}
