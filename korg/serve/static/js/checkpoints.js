// Checkpoints: their names over the time slider, and the dialog that makes and restores them.

import { get, post } from "./api.js";
import { ask, field } from "./ask.js";
import { byId, draw, html } from "./dom.js";
import { feed } from "./feed.js";
import { complain, tell } from "./notices.js";
import { restore } from "./rewind.js";
import { beat, select, state, watch } from "./state.js";

const marksFeed = feed(() => get("checkpoints"), showMarks, { rest: 1000 });

export function startCheckpoints() {
  watch(["project"], marksFeed.refresh);
}

/** Each name ends at its seq, and is cut where the one before it stands. */
function showMarks(checkpoints) {
  const { tip } = state.project;
  const mark = ({ name, seq }, i) => {
    const button = html("button.link.cut", { title: `${name}, #${seq}`, onclick: () => select(seq) }, name);
    button.style.width = `${(100 * (seq - (checkpoints[i - 1]?.seq ?? 1))) / Math.max(tip - 1, 1)}%`;
    return button;
  };
  draw(byId("marks"), [checkpoints, tip], () => checkpoints.map(mark));
}

/** A `seq` of null stands for the files as they are now. */
export async function openCheckpoints(seq) {
  let checkpoints;
  try {
    checkpoints = await get("checkpoints");
  } catch (error) {
    return complain(error);
  }
  const name = field(`Name a new checkpoint ${seq === null ? "of the present files" : `at #${seq}`}`, "tests-pass");

  async function act() {
    const made = await post("checkpoints", { name: name.value(), seq });
    tell(`Checkpoint ${made.name} is at #${made.seq}.`);
    beat();
  }

  const listing = checkpoints.length
    ? html("ul.listing.stack", checkpoints.toReversed().map(item))
    : html("p.faint", "None yet. A name works wherever a seq does, and its snapshot is never dropped.");
  ask({ title: "Checkpoints", body: [listing, name.label], verb: "Create", act });
}

function item({ name, seq, title }) {
  const onclick = () => {
    byId("ask").close();
    restore(name);
  };
  return html(
    "li.line",
    html("span.badge.checkpoint.cut", { title: name }, name),
    html("span.faint.cut.grow", `#${seq} ${title}`),
    html("button", { onclick, "aria-label": `Restore ${name}` }, "Restore…"),
  );
}
