// The Agent tab: what it may do unasked, and how far a turn may go.

import { h } from "../ui/dom.js";
import { savedFields, sideBySide } from "./fields.js";
import { levelChoices } from "./levels.js";

export async function agent() {
  const { toggle, number } = await savedFields();
  return [
    levelChoices("autonomy"),
    h(
      "div",
      { class: "choices" },
      toggle("diff_review", "Review each edit", "Ask before a file tool changes an existing file, at any level", {
        unset: false,
      }),
      toggle("agent_enable_planning", "Keep a plan", "With the full set of tools, the model may list its steps", { unset: true }),
    ),
    levelChoices("guardian"),
    sideBySide(
      number("agent_max_iterations", "Steps in a turn", "200"),
      number("max_cost_usd", "Cost of a turn (USD)", "No limit", "any"),
    ),
  ];
}
