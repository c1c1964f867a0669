// The inspector's second tab: the files as they were at one seq, and a diff or one file's text.

import { get } from "./api.js";
import { patches, source } from "./code.js";
import { byId, draw, html } from "./dom.js";
import { feed } from "./feed.js";
import { count } from "./format.js";
import { tone } from "./looks.js";
import { sentences } from "./notices.js";
import { shownSeq, state, watch } from "./state.js";

// A path, or which diff: `step` or `since`. It holds while the slider moves, except for `since`:
// that snapshots the folder, which makes writers wait, so it is read only when it is clicked.
const STEP = { diff: "step" };
let view = STEP;

const filesFeed = feed(load, show, { rest: 1000, fail: (error) => explain(sentences(error)) });

export function startFiles() {
  const place = byId("files");
  watch(["selected", "tab"], () => {
    place.hidden = state.tab !== "files";
    if (view.diff === "since") view = STEP;
    if (!place.hidden) filesFeed.restart();
  });
  watch(["rows", "project"], () => place.hidden || view.diff === "since" || filesFeed.refresh());
}

/** Both halves arrive together, so they are always of the same moment. */
async function load() {
  const seq = shownSeq();
  if (!seq) return null;
  const asked = view;
  const files = await get(`files/${seq}`);
  return { files, asked, content: await content(files, asked) };
}

async function content({ seq, paths, more }, { path, diff }) {
  if (diff === "step") return get(`detail/${seq}`);
  if (diff === "since") return get("diff", { from: seq });
  const there = more || paths.some((each) => each.path === path && each.status !== "deleted");
  return there ? get(`file/${seq}`, { path }) : null;
}

function show(answer) {
  if (!answer) return explain("There are no files to show yet.");
  const { files, asked, content } = answer;
  draw(byId("paths"), [files, asked], () => listing(files, asked));
  draw(byId("content"), [files.seq, asked, content], () => [
    html(
      "div.line",
      choice("button.quiet", STEP, asked, `What #${files.seq} changed`),
      choice("button.quiet", { diff: "since" }, asked, `From #${files.seq} to the folder now`),
    ),
    asked.diff === "since" && html("p.faint.small", "As the folder was when you clicked."),
    asked.path ? text(asked.path, content) : changes(content),
  ]);
}

function explain(reason) {
  draw(byId("paths"), reason, () => html("p.empty", reason));
  draw(byId("content"), null, () => []);
}

function choice(selector, offered, asked, ...label) {
  const key = JSON.stringify(offered);
  const onclick = () => {
    view = offered;
    filesFeed.restart();
  };
  const pressed = String(key === JSON.stringify(asked));
  return html(selector, { "data-key": key, "aria-pressed": pressed, onclick }, label);
}

function listing({ seq, paths, more, speculative }, asked) {
  const item = ({ path, status }) => {
    const label = [html("code.cut.grow", path), html(`span.toned.small.${tone(status)}`, status)];
    return html("li", choice("button.item", { path }, asked, label));
  };
  return [
    html("h3", `${speculative ? "A worktree" : "The folder"} at #${seq}`),
    paths.length ? html("ul", paths.map(item)) : html("p.faint", "No files."),
    more > 0 && html("p.faint", `${count(more, "more file")} not shown.`),
  ];
}

function changes(diff) {
  if (diff.note) return html("p.problem", diff.note);
  return diff.patches.length ? patches(diff) : html("p.empty", diff.row ? "It changed no file." : "No file differs.");
}

function text(path, file) {
  if (!file) return html("p.empty", `${path} does not exist at this point.`);
  return [
    html("p", html("code", path), html("span.faint.small", ` ${count(file.size, "byte")}`)),
    file.binary ? html("p.faint", "A binary file.") : source(file.text),
    file.truncated && html("p.faint", "Cut short."),
  ];
}
