// Files and the clipboard: what enters and leaves the page by the user's hand.

import { h } from "./dom.js";
import { toast } from "./feedback.js";

/** @param {Blob} content @param {string} name */
export function download(content, name) {
  const url = URL.createObjectURL(content);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** @param {string} accept @returns {Promise<File | undefined>} nothing if the user cancels */
export function pickFile(accept) {
  return new Promise((resolve) => {
    const settle = () => resolve(input.files?.[0]);
    /** @type {HTMLInputElement} */
    const input = h("input", { type: "file", accept, change: settle, cancel: settle });
    input.click();
  });
}

/** @param {string} text */
export async function copy(text) {
  if (!navigator.clipboard) throw new Error("The browser allows copying only on localhost or HTTPS. Select the text instead.");
  await navigator.clipboard.writeText(text);
  toast("good", "Copied.");
}
