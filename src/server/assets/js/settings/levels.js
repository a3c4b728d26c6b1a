// The autonomy and Guardian levels, which the composer, the commands and the Agent tab all set.

import { saveSetting } from "../actions.js";
import { level } from "../state.js";
import { choices } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";

/** @typedef {"autonomy" | "guardian"} Level */

/** @type {Record<Level, { key: string, title: string, legend: string, options: import("../ui/controls.js").Option[] }>} */
export const LEVELS = {
  autonomy: {
    key: "agent_autonomy",
    title: "Autonomy",
    legend: "What goes ahead unasked",
    options: [
      ["always_ask", "Always ask", "Only reading the project"],
      ["new_files_only", "New files only", "Reading, and creating files"],
      ["sandboxed", "Sandboxed", "Whatever the kernel confines to the project"],
      ["never_ask", "Never ask", "All that policy allows. Widening the sandbox is refused"],
    ],
  },
  guardian: {
    key: "guardian_level",
    title: "Guardian",
    legend: "Which calls a model reviews first",
    options: [
      ["off", "Off", "No review"],
      ["dangerous_only", "Dangerous calls", "Those of high risk, such as a forced push"],
      ["all", "All but reads", "Also other commands, edits and fetches"],
    ],
  },
};

/** @param {Level} name @param {string} value */
export function setLevel(name, value) {
  const { key, title, options } = LEVELS[name];
  const label = options.find(([option]) => option === value)?.[1] ?? value;
  return saveSetting(key, value, `Saved. ${title}: ${label}.`);
}

/** @param {Level} name */
export const levelChoices = (name) =>
  choices(LEVELS[name].legend, LEVELS[name].options, level(name), (value) => setLevel(name, value));

/** @param {Level} name */
export function chooseLevel(name) {
  const dialog = showDialog(LEVELS[name].title, [levelChoices(name)]);
  /** @type {HTMLElement | null} */ (dialog.querySelector(":checked"))?.focus();
}
