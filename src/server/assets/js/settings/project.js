// The Project tab: the folder, and the rules for tests and the network.

import { openProject } from "../actions.js";
import { state } from "../state.js";
import { field, form, section } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { savedFields, sideBySide } from "./fields.js";

/** @param {import("./dialog.js").Panel} panel */
export async function project(panel) {
  const { toggle, number, lines } = await savedFields();
  const path = h("input", { class: "input", value: state.status?.project, required: true, spellcheck: "false" });
  const hint = "The agent works inside this folder. Each has its own sessions.";
  return [
    form(
      () => openProject(path.value.trim()).then(panel.close),
      field("Folder", path, hint, h("button", { class: "button" }, "Open")),
    ),
    section(
      "For every project",
      h(
        "div",
        { class: "choices" },
        toggle("local_only", "Local only", "Refuse every connection that leaves this machine, providers included", {
          unset: false,
        }),
      ),
      lines(
        "network.allow_hosts",
        "Hosts that commands may reach unasked",
        "One on each line, such as git.corp.example:443. The word registries stands for the common package registries.",
      ),
      sideBySide(
        number("test_timeout", "Seconds for the tests", "300"),
        number("test_retries", "Tries to fix failing tests", "3"),
      ),
    ),
  ];
}
