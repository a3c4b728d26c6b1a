// The Tools tab: which tools the model is offered, and how commands run.

import { api } from "../api.js";
import { section } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { savedFields, sideBySide } from "./fields.js";

export async function toolList() {
  /** @type {{ tools: { name: string, description: string, core: boolean }[] }} */
  const known = await api.get("/tools");
  const rows = known.tools.map(({ name, description, core }) =>
    h(
      "li",
      {},
      h("p", { class: "row" }, h("code", { class: "grow wrap" }, name), core && h("span", { class: "badge muted" }, "core")),
      h("p", { class: "muted small wrap" }, description),
    ),
  );
  return h("ul", { class: "card list" }, ...rows);
}

export async function tools() {
  const [{ choice, number }, list] = await Promise.all([savedFields(), toolList()]);
  return [
    choice("tools", "Tools that the model is offered", [
      ["", "By the provider", "Core for a local server, full for the others"],
      ["core", "Core", "Six tools, for a short prompt"],
      ["full", "Full", "Adds git, tests, plans, the web and subagents"],
    ]),
    choice(
      "agent_os_sandbox",
      "Kernel sandbox for commands",
      [
        ["auto", "When available", "The best that this machine has"],
        ["on", "Required", "Without one, commands are refused"],
        ["off", "Off", "Commands run with all your rights"],
      ],
      "auto",
    ),
    sideBySide(
      number("agent_run_timeout", "Seconds for a command", "180"),
      number("agent_max_output", "Bytes of a tool's result", "By the model's window"),
    ),
    section("Built-in tools", list),
  ];
}
