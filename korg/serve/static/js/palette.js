// The command palette, which is also the full list of keys.

import { byId, fill, html } from "./dom.js";
import { inspect } from "./state.js";

const dialog = byId("palette");
const input = dialog.querySelector("input");

export function openPalette(commands) {
  let found = [];
  let index = 0;

  function run(command) {
    dialog.close();
    command.run();
  }

  function show() {
    found = matches(commands, input.value);
    const option = (command, i) =>
      html(
        "li.line",
        { id: `match-${i}`, role: "option", "aria-selected": String(i === index), onclick: () => run(command) },
        html("span.grow", command.title),
        command.keys.length > 0 && html("kbd", command.keys[0]),
      );
    fill(byId("matches"), found.length ? found.map(option) : html("li.faint", "No command matches."));
    input.setAttribute("aria-activedescendant", `match-${index}`);
    byId(`match-${index}`)?.scrollIntoView({ block: "nearest" });
  }

  input.oninput = () => {
    index = 0;
    show();
  };
  input.onkeydown = (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (by === undefined || !found.length) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Enter") return run(found[index]);
    index = (index + by + found.length) % found.length;
    show();
  };
  input.value = "";
  dialog.showModal();
  show();
}

function matches(commands, typed) {
  const seq = Number(/^\s*#?(\d+)\s*$/.exec(typed)?.[1]);
  if (seq) return [{ title: `Go to event #${seq}`, keys: [], run: () => inspect(seq) }];
  const words = typed.toLowerCase().split(/\s+/);
  return commands.filter(({ title }) => words.every((word) => title.toLowerCase().includes(word)));
}
