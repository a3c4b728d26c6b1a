// What came of a turn, or of an undo.

import { send } from "../actions.js";
import { show } from "../route.js";
import { openSettings } from "../settings/dialog.js";
import { button } from "../ui/controls.js";
import { confirmed } from "../ui/dialog.js";
import { h, icon } from "../ui/dom.js";
import { failure, note } from "../ui/feedback.js";
import { amount, count, dollars, duration, visible } from "../ui/format.js";

const MAX_PATHS = 20;
const RESTORED = { created: "Recreated", modified: "Restored", deleted: "Removed" };
/** @type {Record<string, string | undefined>} */
const HEADINGS = { undo: "Undone", redo: "Redone", rewind: "Rewound" };

/** @param {TurnReport} report */
function testBadge({ verification, verdict }) {
  const passed = verdict?.tests ? "Tests passed" : "Tests passed, by the exit code alone";
  const badges = {
    passed: verdict?.test_changes_allowed ? ["warn", "Tests passed, with changes to them that you allowed"] : ["good", passed],
    failed: ["bad", "Tests failed"],
    unknown: ["warn", "The final state is untested"],
    ran: ["warn", "No tests were found"],
    not_requested: [],
  };
  const [tone, text] = badges[verification.status];
  const kind = verification.status === "passed" ? "passed" : "";
  return text && h("span", { class: `badge ${tone} ${kind}`, title: verdict?.reason }, icon(tone === "good" ? "check" : "alert"), text);
}

/** The project has changed, so no pass shown in `transcript` holds any more. @param {Element} transcript */
export function outdate(transcript) {
  for (const badge of transcript.querySelectorAll(".outcome .badge.passed")) {
    badge.replaceWith(h("span", { class: "badge warn" }, icon("alert"), "Tests passed, but the project has changed since"));
  }
}

/** @param {TurnReport} report @returns {HTMLElement[]} */
export function outcome(report) {
  const changed = report.metadata.changed_files.length;
  const facts = [changed > 0 && `${count(changed, "file")} changed`, report.tokens > 0 && duration(report.duration_sec)].filter(
    Boolean,
  );
  const spent = [`${amount(report.tokens)} tokens`, report.cost_usd && dollars(report.cost_usd)].filter(Boolean);
  const isRoutine = changed === 0 && report.verification.status === "not_requested" && report.status !== "error";
  const line = h(
    "div",
    { class: `outcome actions ${isRoutine ? "advanced-only" : ""}` },
    testBadge(report),
    facts.length > 0 &&
      h("span", {}, facts.join(" · "), report.tokens > 0 && h("span", { class: "advanced-only" }, ` · ${spent.join(" · ")}`)),
    changed > 0 &&
      h(
        "span",
        { class: "latest-only" },
        button("Review", () => show("changes"), { look: "quiet", symbol: "diff" }),
        button("Undo", () => send({ type: "undo", on_conflict: "keep" }), { look: "quiet", symbol: "undo" }),
      ),
    report.status === "error" && button("Check the provider", () => openSettings("providers")),
  );
  const stopped = report.metadata.stop_reason === "cancelled";
  const problem = stopped ? note("info", "Stopped.") : report.error && failure(report.error);
  return [problem, line.firstChild && line].filter((part) => part instanceof HTMLElement);
}

/** @param {Extract<Command, { on_conflict: OnConflict }>} command */
async function force(command) {
  const text = "The files that were left alone will be restored too, and what was changed in them since will be overwritten.";
  if (await confirmed("Restore them anyway?", text, "Overwrite")) await send({ ...command, on_conflict: "force" });
}

/** @param {Command | null} command what was asked for @param {Restoration} restoration */
export function restored(command, { changes, left_alone, notes }) {
  const forcible = left_alone.length > 0 && command && "on_conflict" in command && command.on_conflict !== "force";
  return note(
    left_alone.length > 0 ? "warn" : "good",
    h("b", {}, `${HEADINGS[command?.type ?? ""] ?? "Restored"}: ${count(changes.length, "path")} changed`),
    ...changes.slice(0, MAX_PATHS).map(({ kind, path }) => h("p", {}, `${RESTORED[kind]} `, h("code", {}, visible(path)))),
    changes.length > MAX_PATHS && h("p", {}, `and ${changes.length - MAX_PATHS} more`),
    ...left_alone.map(({ path, reason }) => h("p", { class: "warn" }, `Left ${visible(path)} alone: ${reason}`)),
    ...notes.map((text) => h("p", { class: "warn" }, text)),
    forcible && button("Restore them anyway", () => force(command), { look: "danger latest-only" }),
  );
}
