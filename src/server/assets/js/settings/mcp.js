// The MCP tab: the servers whose tools the model gets.

import { api } from "../api.js";
import { field, form, iconButton, section } from "../ui/controls.js";
import { confirmed } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { failure } from "../ui/feedback.js";

/** @typedef {{ name: string, command: string[] | null, url: string | null, enabled: boolean, trusted: boolean }} Server */

/** @param {Server} server @param {import("./dialog.js").Panel} panel */
function row({ name, command, url, enabled, trusted }, panel) {
  async function remove() {
    if (!(await confirmed(`Remove ${name}?`, "Its entry is deleted, with any variables and headers that it has.", "Remove")))
      return;
    await api.delete(`/mcp/${encodeURIComponent(name)}`);
    await panel.reload();
  }
  return h(
    "li",
    { class: "row" },
    h("div", { class: "grow" }, h("p", { class: "wrap" }, name), h("code", { class: "muted wrap" }, url ?? command?.join(" "))),
    !enabled && h("span", { class: "badge muted" }, "Disabled"),
    trusted && h("span", { class: "badge muted" }, "Trusted"),
    iconButton("trash", `Remove ${name}`, remove),
  );
}

/** @param {import("./dialog.js").Panel} panel */
export async function mcp(panel) {
  /** @type {{ servers: Server[], error: string | null }} */
  const { servers, error } = await api.get("/mcp");
  const name = h("input", { class: "input", required: true, spellcheck: "false" });
  const target = h("input", { class: "input", required: true, spellcheck: "false" });
  const trusted = h("input", { type: "checkbox" });
  async function add() {
    const where = target.value.trim();
    await api.post("/mcp", {
      name: name.value.trim(),
      [/^https?:\/\//i.test(where) ? "url" : "command"]: where,
      trusted: trusted.checked,
    });
    await panel.reload();
  }
  return [
    section(
      "MCP servers",
      error && failure(error),
      servers.length > 0
        ? h("ul", { class: "card list" }, ...servers.map((server) => row(server, panel)))
        : h(
            "p",
            { class: "muted" },
            "None yet. A server gives the model more tools, such as those of an issue tracker or a database.",
          ),
    ),
    section(
      "Add a server",
      form(
        add,
        field("Name", name),
        field("Command or URL", target, "A command runs on this machine with your rights, outside the sandbox."),
        h(
          "div",
          { class: "choices" },
          h("label", { class: "choice" }, trusted, h("span", {}, "Trusted", h("small", {}, "Its tools run without asking"))),
        ),
        h("div", { class: "actions" }, h("button", { class: "button primary" }, "Add server")),
      ),
    ),
  ];
}
