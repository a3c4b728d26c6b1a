// What a tab or the browser remembers. A browser may refuse storage, and the page then works without it.

/** @typedef {"tab" | "browser"} Memory */

/** @param {Memory} memory */
const storage = (memory) => (memory === "tab" ? sessionStorage : localStorage);

/** @param {Memory} memory @param {string} name */
export function stored(memory, name) {
  try {
    return storage(memory).getItem(`tera_pilot:${name}`);
  } catch {
    return null;
  }
}

/** @param {Memory} memory @param {string} name @param {string} value */
export function store(memory, name, value) {
  try {
    storage(memory).setItem(`tera_pilot:${name}`, value);
  } catch {
    // Refused, or full.
  }
}
