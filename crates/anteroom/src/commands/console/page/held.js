// Held files. What is on the screen never changes by itself, and a release names what was on it.

import { explain, get, post } from "./api.js";
import { ask, report, toast } from "./dialog.js";
import { sideBySide } from "./diff.js";
import { ago, chips, count, empty, facts, h, keyed, prose, refresh } from "./dom.js";
import { Picker, heading, twoLines } from "./picker.js";

const MAX_FINDINGS = 12;
const VERBS = {
  added: "added",
  modified: "modified",
  deleted: "deleted",
  mode: "mode changed",
  link: "linked",
  folder: "written",
  commits: "committed",
};

/** @type {Picker<HeldEntry>} */
const picker = new Picker();

/** @type {{id: string, detail?: HeldDetail, content?: HTMLElement, failure?: string, refused?: boolean} | undefined} */
let shown;

function showAgain() {
  shown = undefined;
  refresh();
}

/** @param {HeldDetail} detail */
async function release({ entry, seen, body }) {
  const rebuilds = body.kind === "folder" && body.rebuild;
  const about = `${rebuilds ? "It is rebuilt on the host, with install scripts off." : `The host gets it as shown, for ${entry.consumer} to run.`} Your reason goes in the journal.`;
  const wording = { title: `Release ${entry.path}`, about, label: "Why is it safe?", verb: "Release" };
  await ask(wording, async (reason) => {
    await post(`held/${entry.id}`, { action: "release", seen, reason }).catch((error) => {
      if (shown?.id === entry.id) shown.refused = true;
      throw error;
    });
    toast(`Released ${entry.path}`, "good");
  });
}

/** @param {HeldEntry} entry */
function discard({ id, path }) {
  const undo = () => report(post(`held/${id}`, { action: "undo" }), `${path} is held again`);
  return report(post(`held/${id}`, { action: "discard" }), `Discarded ${path}`, undo);
}

/** @param {HeldDetail} detail */
function content({ entry, in_git, seen, body }) {
  const findings = entry.findings.map(({ key, value }) => (value === undefined ? key : `${key} = ${value}`));
  const more = findings.length > MAX_FINDINGS && `and ${findings.length - MAX_FINDINGS} more`;
  return h(
    "div",
    { "data-fixed": true, "data-id": `${seen} ${entry.conflict} ${in_git}` },
    facts([
      ["Run by", entry.consumer],
      ["When", entry.trigger],
      ["Held for", [...chips(findings.slice(0, MAX_FINDINGS), "warn"), more]],
      ["Leads to", entry.real_target && chips([entry.real_target], "warn")],
      [
        "Also runs",
        body.kind === "file" &&
          body.arms.length > 0 && [
            ...chips(body.arms, "warn"),
            "which the agent could have written: read that too",
          ],
      ],
    ]),
    entry.conflict &&
      h("p.callout.bad", {}, "The host’s file has a newer edit that does not merge with this one."),
    in_git && h("p.callout.warn", {}, `This content is ${in_git}, so a checkout or push can bring it out.`),
    body.kind === "file" && [
      sideBySide(body),
      body.not_shown && h("p.callout.warn", {}, prose(body.not_shown)),
    ],
    body.kind === "folder"
      ? folder(body)
      : body.committed.length > 0 && [
          h("h2", {}, "In the commits that wait"),
          h("pre", {}, body.committed.join("\n")),
        ],
  );
}

/** @param {FolderBody} body */
function folder({ count: files, files: named, rebuild }) {
  return [
    rebuild
      ? h("h2", {}, "A release rebuilds it on the host, by running")
      : h("p.callout.warn", {}, "A release copies the agent’s folder as it is."),
    rebuild && h("pre", {}, rebuild.join("\n")),
    h(
      "h2",
      {},
      `${count(files, "file differs", "files differ")} from the host’s${named.length < files ? ", such as" : ""}`,
    ),
    h("pre", {}, named.join("\n")),
  ];
}

/** @param {HeldEntry} entry */
function detail(entry) {
  const { detail, content, failure, refused } =
    shown?.id === entry.id ? shown : /** @type {NonNullable<typeof shown>} */ ({});
  const stale = detail && JSON.stringify(detail.entry) !== JSON.stringify(entry);
  const trouble =
    failure ?? (stale ? "It has changed since you opened it." : refused && "Its release was refused.");
  return [
    heading(
      entry.path,
      `${VERBS[entry.change]} ${ago(entry.since)}, ${entry.author ? `by ${entry.author}` : "author unknown"}`,
      keyed("plain", "Discard", "d", () => discard(entry), picker.settling),
      keyed("primary", "Release", "r", () => detail && release(detail), picker.settling || !detail || stale),
    ),
    h(
      "div",
      {},
      trouble &&
        h(
          "p.callout.warn",
          {},
          h("span", {}, prose(trouble)),
          keyed("plain", "Show it again", "s", showAgain),
        ),
    ),
    content,
  ];
}

/** @type {View} */
export const held = {
  name: "held",
  title: "Held files",
  waiting: (overview) => overview.held.length,
  move: (step) => picker.move(step),
  async load(overview) {
    const id = picker.update(overview.held)?.id;
    if (id === shown?.id) return;
    shown = undefined;
    if (!id) return;
    shown = await get(`held/${id}`).then(
      (detail) => ({ id, detail, content: content(detail) }),
      (error) => ({ id, failure: explain(error) }),
    );
  },
  draw(overview) {
    const chosen = picker.update(overview.held);
    if (!chosen)
      return h(
        "div.page",
        {},
        empty(
          "Nothing is held",
          "Files that your machine would run by itself wait here until you have seen them.",
        ),
      );
    const row = (/** @type {HeldEntry} */ { path, consumer, change }) =>
      twoLines(path, consumer, h(`span.tag.${change}`, {}, change));
    return picker.draw(row, detail(chosen), ({ workspace }) => workspace);
  },
};
