// The About tab: the version, the folders, and the doctor's findings.

import { api } from "../api.js";
import { state } from "../state.js";
import { button, facts } from "../ui/controls.js";
import { h, icon } from "../ui/dom.js";
import { load } from "../ui/feedback.js";
import { count } from "../ui/format.js";

/** @typedef {{ name: string, status: "ok" | "warn" | "fail", detail: string, hint: string }} Check */

/** The icon, its colour and a word, worst first. */
const MARKS = { fail: ["close", "bad", "Failed"], warn: ["alert", "warn", "Warning"], ok: ["check", "good", "Passed"] };

/** @param {Check} check */
function row({ name, status, detail, hint }) {
  const [symbol, tone, word] = MARKS[status];
  return h(
    "li",
    { class: "check" },
    icon(symbol, tone),
    h(
      "div",
      { class: "grow" },
      h("b", {}, h("span", { class: "unseen" }, `${word}: `), name),
      h("p", { class: "muted wrap" }, detail),
      hint && h("p", { class: "wrap" }, hint),
    ),
  );
}

async function findings() {
  /** @type {{ checks: Check[], counts: Record<Check["status"], number> }} */
  const { checks, counts } = await api.get("/doctor");
  const worstFirst = Object.keys(MARKS).flatMap((status) => checks.filter((check) => check.status === status));
  return [
    h("p", { class: "muted" }, `${counts.ok} passed, ${count(counts.warn, "warning")}, ${counts.fail} failed`),
    h("ul", { class: "card list" }, ...worstFirst.map(row)),
  ];
}

export function about() {
  const host = h("div", { class: "stack" });
  void load(host, findings);
  return [
    facts([
      ["Version", `Tera Pilot ${state.status?.version}`],
      ["Project", state.status?.project],
      ["Data folder", state.status?.data_dir],
      ["Licence", "MIT"],
    ]),
    h(
      "section",
      { class: "stack" },
      h(
        "div",
        { class: "row" },
        h("h3", { class: "grow" }, "Doctor"),
        button("Check again", () => load(host, findings)),
      ),
      host,
    ),
  ];
}
