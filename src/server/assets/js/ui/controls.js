// Buttons, fields, choices and tabs.

import { freshId, h, icon } from "./dom.js";
import { guarded, note } from "./feedback.js";
import { messageOf } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** A value, its name and what it means. @typedef {[string, string, string]} Option */

/** @param {string} label @param {() => unknown} work @param {{ look?: string, symbol?: string }} [options] */
export const button = (label, work, { look = "", symbol } = {}) =>
  h("button", { type: "button", class: `button ${look}`, click: guarded(work) }, symbol && icon(symbol), label);

/** @param {string} symbol @param {string} label @param {() => unknown} work */
export const iconButton = (symbol, label, work) =>
  h(
    "button",
    { type: "button", class: "button quiet square", "aria-label": label, title: label, click: guarded(work) },
    icon(symbol),
  );

/** @param {string} label @param {HTMLElement} control @param {string} [hint] @param {Child[]} beside */
export function field(label, control, hint, ...beside) {
  control.id = freshId();
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    h("div", { class: "row" }, control, ...beside),
    hint && h("p", { id: `${control.id}-hint`, class: "muted small wrap" }, hint),
  );
}

/**
 * Radio buttons that act at once. When `choose` fails, the mark goes back to the value in force.
 * @param {string} legend @param {Option[]} options @param {string} current @param {(value: string) => unknown} choose
 */
export function choices(legend, options, current, choose) {
  const name = freshId();
  const rows = options.map(([value, label, meaning]) =>
    h(
      "label",
      { class: "choice" },
      h("input", { type: "radio", name, value, checked: value === current }),
      h("span", {}, label, h("small", {}, meaning)),
    ),
  );
  const change = guarded(async (/** @type {Event} */ event) => {
    const { value } = /** @type {HTMLInputElement} */ (event.target);
    try {
      await choose(value);
      current = value;
    } catch (error) {
      for (const input of group.querySelectorAll("input")) input.checked = input.value === current;
      throw error;
    }
  });
  const group = h("fieldset", { "aria-label": legend, change }, h("legend", {}, legend), h("div", { class: "choices" }, ...rows));
  return group;
}

/**
 * A form that is submitted once at a time. A failure is shown in it, and what was typed stays.
 * @param {() => unknown} work @param {Child[]} content
 */
export function form(work, ...content) {
  const failure = h("div", { class: "result", role: "alert" });
  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (element.hasAttribute("aria-busy")) return;
    element.setAttribute("aria-busy", "true");
    failure.replaceChildren();
    try {
      await work();
    } catch (error) {
      failure.appendChild(note("bad", messageOf(error))).scrollIntoView({ block: "nearest" });
    } finally {
      element.removeAttribute("aria-busy");
    }
  }
  const element = h("form", { class: "stack", submit }, ...content, failure);
  return element;
}

/** @param {string} title @param {Child[]} content */
export const section = (title, ...content) => h("section", { class: "stack" }, h("h3", {}, title), ...content);

/** @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h("dl", { class: "facts" }, ...pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])));

/**
 * Gives the tabs in `list` their clicks and arrow keys.
 * @param {HTMLElement} list @param {(name: string) => void} open
 * @returns {(name: string) => void} marks a tab as the selected one
 */
export function tabs(list, open) {
  const all = [...list.querySelectorAll("button")];
  for (const tab of all) tab.addEventListener("click", () => open(tab.name));
  list.addEventListener("keydown", (event) => {
    const shown = all.filter((tab) => tab.offsetParent);
    const at = shown.findIndex((tab) => tab === event.target);
    /** @type {Record<string, number | undefined>} */
    const moves = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1, Home: 0, End: -1 };
    const to = moves[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    const tab = shown.at(to % shown.length);
    tab?.focus();
    tab?.click();
  });
  return (name) => {
    for (const tab of all) {
      tab.setAttribute("aria-selected", String(tab.name === name));
      tab.tabIndex = tab.name === name ? 0 : -1;
    }
  };
}
