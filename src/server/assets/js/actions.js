// What the page asks of the server, whichever control or command asks.

import { api } from "./api.js";
import { go } from "./route.js";
import { state, update } from "./state.js";
import { toast } from "./ui/feedback.js";

/**
 * Reads one part of the state. An answer that a later one has overtaken is dropped.
 * @param {string} path @param {(answer: any) => void} apply
 */
function reader(path, apply) {
  let [asked, applied] = [0, 0];
  return async () => {
    const ticket = ++asked;
    const answer = await api.get(path);
    if (ticket < applied) return;
    applied = ticket;
    apply(answer);
  };
}

export const refresh = {
  status: reader("/status", (status) => update({ status })),
  choice: reader("/model", (choice) => update({ choice })),
  sessions: reader("/sessions", ({ sessions }) => update({ sessions })),
  prompts: reader("/commands", ({ commands }) => update({ prompts: commands })),
};

/** Refreshes what nobody is waiting for. After a failure, what is shown stays. @param {(keyof typeof refresh)[]} names */
export function refreshQuietly(...names) {
  for (const name of names) refresh[name]().catch(() => {});
}

/** Sends a command to the open session, which is made first if it is new. @param {Command} command */
export async function send(command) {
  let { id } = state;
  if (!id) {
    id = /** @type {string} */ ((await api.post("/sessions", {})).id);
    if (state.firstMode) await api.post(`/sessions/${id}/commands`, { type: "configure", mode: state.firstMode });
    await api.post(`/sessions/${id}/commands`, command);
    // Meanwhile the user may have opened another session.
    if (state.id) refreshQuietly("sessions");
    else go(id, state.view, "replaceState");
    return;
  }
  await api.post(`/sessions/${id}/commands`, command);
}

/** @param {"plan" | "work"} mode */
export async function setMode(mode) {
  if (state.id) await send({ type: "configure", mode });
  else update({ firstMode: mode });
}

/** @param {string} key in config.json @param {unknown} value null unsets it */
export async function saveSetting(key, value, confirmation = "Saved.") {
  const { notes } = await api.post("/settings", { [key]: value });
  await refresh.status();
  if (notes.length > 0) toast("warn", notes.join("\n"));
  else toast("good", confirmation);
}

/** Saves a provider's settings and makes it the one in use. @param {{ provider_id: string, model?: string }} settings */
export async function useProvider(settings) {
  await api.post("/providers/configure", settings);
  await api.post("/providers/activate", { provider_id: settings.provider_id });
  await refresh.choice();
  const { model, error } = state.choice ?? {};
  if (!model) throw new Error(`Saved, but it cannot be used yet. ${error}`);
  if (model.provider === settings.provider_id) toast("good", `Using ${model.model}.`);
  else
    toast(
      "warn",
      `Saved, but ${model.model} of ${model.provider} is in use: this provider lacks a key, or a flag or variable overrides it.`,
    );
}

/** @param {string} path */
export async function openProject(path) {
  const { project } = await api.post("/project", { path });
  go(null);
  await Promise.all([refresh.status(), refresh.sessions(), refresh.prompts()]);
  toast("good", `Opened ${project}.`);
}
