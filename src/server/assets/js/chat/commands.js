// A submitted line: a message, `!command` or `/command`. The names are the terminal's.

import { openProject, refresh, saveSetting, send, setMode, useProvider } from "../actions.js";
import { api } from "../api.js";
import { exportLog, verifyExport } from "../evidence.js";
import { prefer, preference, PREFERENCES } from "../preferences.js";
import { go, show } from "../route.js";
import { openSettings } from "../settings/dialog.js";
import { chooseLevel, setLevel } from "../settings/levels.js";
import { toolList } from "../settings/tools.js";
import { findSession } from "../sidebar.js";
import { isBusy, state } from "../state.js";
import { facts, section } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/feedback.js";
import { amount, dollars } from "../ui/format.js";
import { attachments } from "./attachments.js";

/** The engine cuts a longer interjection. */
const MAX_STEERING_BYTES = 25_000;

/** @type {[string, string][]} */
const KEYS = [
  ["Enter", "Send. While the agent works, this steers it"],
  ["Shift+Enter", "New line"],
  ["Esc", "Stop"],
  ["↑ ↓", "Earlier messages"],
  ["@", "Complete a file's name"],
  ["!", "Run a command yourself, confined and open to undo"],
];

/** The name, what it does, and how, given the rest of the line. @type {[string, string, (rest: string) => unknown][]} */
const COMMANDS = [
  ["help", "List the commands and keys", help],
  [
    "model",
    "Choose a model [NAME]",
    (name) => provider(name && state.choice?.model ? `${state.choice.model.provider} ${name}` : ""),
  ],
  ["provider", "Choose a local server or a provider [ID [MODEL]]", provider],
  ["settings", "Open the settings [TAB]", (tab) => openSettings(tab.toLowerCase())],
  ["mode", "What goes ahead unasked, or plan for read only", mode],
  ["diff", "Show what undo would take back", () => show("changes")],
  ["undo", "Take back the last turn's changes [force]", (rest) => send({ type: "undo", on_conflict: onConflict(rest) })],
  ["redo", "Reverse the last undo [force]", (rest) => send({ type: "redo", on_conflict: onConflict(rest) })],
  ["rewind", "Return files and conversation to before a turn", rewind],
  ["checkpoint", "List the checkpoints: each turn is one", () => show("changes")],
  ["verify", "Run the project's tests [COMMAND]", (test) => send({ type: "verify", test: test || undefined })],
  [
    "must-pass",
    "Hold the next task to a test: COMMAND",
    (test) => attachments.setTest(needed(test, "Give a command, as in: /must-pass npm test")),
  ],
  ["clear", "Start a new session", () => go(null)],
  ["sessions", "Open an earlier session [ID]", sessions],
  ["compact", "Summarise the conversation to free the context", () => send({ type: "compact" })],
  ["context", "How full the model's window is", context],
  ["usage", "Tokens and cost of this session", usage],
  ["audit", "Read this session's signed log", () => show("evidence")],
  ["audit-signed", "export, or verify [FILE]", signed],
  ["egress", "This session's connections, by host", () => show("evidence")],
  ["guardian", "Which calls a model reviews first", (value) => (value ? setLevel("guardian", value) : chooseLevel("guardian"))],
  [
    "planning",
    "Whether the model may keep a plan: on or off",
    (word) => saveSetting("agent_enable_planning", oneOf(word, ["on", "off"]) === "on"),
  ],
  ["tools", "List the tools, or offer a set [core|full]", tools],
  ["cd", "Start a session in another folder: DIR", (path) => openProject(needed(path, "Name a folder, as in: /cd ../other"))],
  ["image", "Attach an image to the next message", () => attachments.pick()],
  ["key", "Set an API key", () => openSettings("providers")],
  ["reasoning", "Show or fold the model's reasoning [on|off]", reasoning],
  [
    "theme",
    "noir, dark, light or auto",
    (name) => (name ? prefer("theme", oneOf(name, PREFERENCES.theme)) : openSettings("appearance")),
  ],
  ["mcp", "The MCP servers, in Advanced mode", () => openSettings("mcp")],
  ["doctor", "Check this machine and project", () => openSettings("about")],
];

const ALIASES = new Map([
  ["new", "clear"],
  ["resume", "sessions"],
  ["cost", "usage"],
  ["spend", "usage"],
]);
const TERMINAL_ONLY = "editor pull bell gui quit exit skills hooks agents websearch mcp-server daemon".split(" ");

/** Every command that can be typed. A prompt file cannot take a built-in command's name. */
export function catalogue() {
  const builtIn = COMMANDS.map(([name, about]) => ({ name, about }));
  const own = state.prompts.filter(({ name }) => !ALIASES.has(name) && !builtIn.some((known) => known.name === name));
  return [...builtIn, ...own.map(({ name, description }) => ({ name, about: description }))];
}

/** @param {string} line not empty. What is wrong with it is thrown. */
export async function submitLine(line) {
  if (line.startsWith("!"))
    return send({ type: "shell", command: needed(line.slice(1).trim(), "Give a command, as in: !git status") });
  const [word, rest] = firstWord(line);
  // A message may well start with a path.
  if (!/^\/[^/]+$/.test(word)) return message(line);
  const typed = word.slice(1).toLowerCase();
  const builtIn = COMMANDS.find(([name]) => name === (ALIASES.get(typed) ?? typed));
  if (builtIn) return builtIn[2](rest);
  await refresh.prompts();
  if (state.prompts.some(({ name }) => name === typed)) {
    return message((await api.post(`/commands/${encodeURIComponent(typed)}/expand`, { arguments: rest })).text);
  }
  throw new Error(
    TERMINAL_ONLY.includes(typed) ? `/${typed} works only in the terminal.` : `There is no command /${typed}. /help lists them.`,
  );
}

/** @param {string} text */
async function message(text) {
  const images = attachments.images();
  if (isBusy()) {
    if (images.length > 1 || new Blob([text]).size > MAX_STEERING_BYTES) {
      throw new Error("Steering takes 25 kB and one image at most. Send this when the turn has ended.");
    }
    await send({ type: "interject", text, image: images[0] });
  } else {
    if (!state.choice?.model) await refresh.choice();
    if (!state.choice?.model) {
      openSettings("providers");
      throw new Error("Set up a model first. Your message is kept.");
    }
    await send({ type: "prompt", text, images, test: attachments.test() });
    attachments.setTest("");
  }
  attachments.clearImages();
}

/** @param {string} text */
function firstWord(text) {
  const [word] = text.split(/\s/, 1);
  return [word, text.slice(word.length).trim()];
}

/** @param {string} value @param {string} complaint */
function needed(value, complaint) {
  if (!value) throw new Error(complaint);
  return value;
}

/** @param {string} word @param {string[]} known */
function oneOf(word, known) {
  return needed(known.find((each) => each === word.toLowerCase()) ?? "", `Expected one of: ${known.join(", ")}.`);
}

/** @param {string} word @returns {OnConflict} */
function onConflict(word) {
  return word && oneOf(word.replace(/^-+/, ""), ["force"]) ? "force" : "keep";
}

function help() {
  const keys = section("Keys", facts(KEYS));
  const commands = section("Commands", facts(catalogue().map(({ name, about }) => [`/${name}`, about || "A saved prompt"])));
  showDialog("Commands and keys", [h("div", { class: "help stack", tabindex: 0 }, keys, commands)], "wide");
}

/** @param {string} rest */
function provider(rest) {
  const [id, model] = firstWord(rest);
  return id ? useProvider({ provider_id: id.toLowerCase(), model: model || undefined }) : openSettings("providers");
}

/** @param {string} rest */
async function mode(rest) {
  const word = rest.toLowerCase();
  if (!word) return chooseLevel("autonomy");
  if (word === "plan" || word === "work") return setMode(word);
  await setLevel("autonomy", word);
  return setMode("work");
}

/** @param {string} rest */
function rewind(rest) {
  const [turn, more] = firstWord(rest);
  if (!turn) return show("changes");
  if (!/^\d+$/.test(turn)) throw new Error("Give a turn's number, or nothing to pick one.");
  return send({ type: "rewind", turn: Number(turn), on_conflict: onConflict(more) });
}

/** @param {string} start */
function sessions(start) {
  if (!start) return findSession();
  // A whole id also opens a session that is too old for the list.
  if (/^[\da-f]{12}$/.test(start)) return go(start);
  const found = state.sessions.filter(({ id }) => id.startsWith(start));
  if (found.length !== 1) throw new Error(`${found.length} sessions have an id that starts with ${start}.`);
  return go(found[0].id);
}

function context() {
  const { context: used, window: size } = state.progress;
  toast(
    "info",
    used > 0
      ? `${amount(used)} of ${amount(size)} tokens in use. /compact frees some.`
      : "The context is counted with the next reply.",
  );
}

function usage() {
  const { input_tokens, cached_tokens, output_tokens, cost_usd } = state.progress.usage;
  const cost = cost_usd === null ? "cost unknown" : dollars(cost_usd);
  toast(
    "info",
    `This session: ${amount(input_tokens)} tokens in (${amount(cached_tokens)} cached), ${amount(output_tokens)} out, ${cost}.`,
  );
}

/** @param {string} rest */
function signed(rest) {
  const [action, path] = firstWord(rest);
  if (action === "verify") return verifyExport(path.replace(/^["']|["']$/g, ""));
  if (action === "export") return exportLog(path);
  throw new Error("Write /audit-signed export, or /audit-signed verify [FILE].");
}

/** @param {string} set */
async function tools(set) {
  if (set) await saveSetting("tools", oneOf(set, ["core", "full"]));
  else showDialog("Tools", [h("div", { class: "help", tabindex: 0 }, await toolList())], "wide");
}

/** @param {string} word */
function reasoning(word) {
  const shown = word ? oneOf(word, ["on", "off"]) === "on" : preference("reasoning") === "folded";
  prefer("reasoning", shown ? "shown" : "folded");
  for (const block of document.querySelectorAll("#messages .reasoning")) block.toggleAttribute("open", shown);
  toast("info", shown ? "Reasoning is shown." : "Reasoning is folded.");
}
