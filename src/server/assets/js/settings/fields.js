// Controls for keys of config.json. Each saves as soon as it changes.

import { saveSetting as save } from "../actions.js";
import { api } from "../api.js";
import { choices, field } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { guarded } from "../ui/feedback.js";

/** Reads the saved settings, and gives the makers of their controls. */
export async function savedFields() {
  /** @type {Record<string, any>} */
  const saved = await api.get("/settings");
  return {
    /** @param {string} key @param {string} legend @param {import("../ui/controls.js").Option[]} options "" unsets @param {string} [unset] */
    choice: (key, legend, options, unset = "") =>
      choices(legend, options, saved[key] ?? unset, (value) => save(key, value || null)),

    /** @param {string} key @param {string} label @param {string} meaning @param {{ unset: boolean }} defaults */
    toggle(key, label, meaning, { unset }) {
      const change = guarded(() =>
        save(key, input.checked).catch((error) => {
          input.checked = !input.checked;
          throw error;
        }),
      );
      /** @type {HTMLInputElement} */
      const input = h("input", { type: "checkbox", checked: Boolean(saved[key] ?? unset), change });
      return h("label", { class: "choice" }, input, h("span", {}, label, h("small", {}, meaning)));
    },

    /** @param {string} key @param {string} label @param {string} unset what an empty field means @param {"1" | "any"} [step] */
    number(key, label, unset, step = "1") {
      const change = guarded(() => input.reportValidity() && save(key, input.value === "" ? null : input.valueAsNumber));
      /** @type {HTMLInputElement} */
      const input = h("input", { class: "input", type: "number", min: 0, step, placeholder: unset, value: saved[key], change });
      return field(label, input);
    },

    /** @param {string} key @param {string} label @param {string} hint */
    lines(key, label, hint) {
      const change = guarded(() => save(key, input.value.split(/[\s,]+/).filter(Boolean)));
      /** @type {HTMLTextAreaElement} */
      const input = h("textarea", { class: "input", rows: 3, spellcheck: "false", change }, [saved[key] ?? []].flat().join("\n"));
      return field(label, input, hint);
    },
  };
}

/** @param {HTMLElement[]} fields */
export const sideBySide = (...fields) => h("div", { class: "pair" }, ...fields);
