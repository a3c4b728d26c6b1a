// The theme and the mode: attributes of <html>, remembered under the keys of 2.x.

import { stored, store } from "./storage.js";

const root = document.documentElement;

/** The first value is the default, which an unknown one becomes too: 2.x called noir `spacex`. */
export const PREFERENCES = {
  theme: ["noir", "dark", "light", "auto"],
  uiMode: ["basic", "advanced"],
  reasoning: ["folded", "shown"],
};

/** @typedef {keyof typeof PREFERENCES} Preference */

/** @param {Preference} name */
export const preference = (name) => root.dataset[name] ?? PREFERENCES[name][0];

/** @param {Preference} name @param {string | null} value */
export function prefer(name, value) {
  const known = PREFERENCES[name].find((each) => each === value) ?? PREFERENCES[name][0];
  root.dataset[name] = known;
  store("browser", name, known);
}

for (const name of /** @type {Preference[]} */ (Object.keys(PREFERENCES))) prefer(name, stored("browser", name));
