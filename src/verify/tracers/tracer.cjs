// Notes which lines of the project each test reaches, under node:test, mocha and tape.

const { createHook } = require("node:async_hooks");
const { EventEmitter } = require("node:events");
const { appendFileSync, readFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { dirname, join, relative } = require("node:path");
const { fileURLToPath } = require("node:url");
const traits = require("./traits.cjs");

const root = dirname(__dirname);
const session = new Session();
/** @type {Map<string, { name: string, starts: number[] } | null>} */
const sources = new Map();
/** @type {Set<string>} */
const noted = new Set();
let [isFailing, hasFailed] = [false, false];
/** @typedef {Record<string, number[]>} Lines */
/** What the test under way has reached, for each of its assertions. @type {Lines[]} */
let steps = [];
/** What led to its first failing assertion. @type {Lines} */
let late = {};
const [MAX_SEEN, MAX_TEXT, MAX_SIGN, MAX_MEMBERS] = [200, 40, 3, 8];
/** The latest last. @type {Map<string, { place: number, text: string, whole: string }>} */
const seen = new Map();

/** A model reads this, and any text but a sign could be a secret. @param {unknown} value */
function brief(value) {
  if (typeof value === "string") return JSON.stringify(value.length <= MAX_SIGN ? value : "...");
  return Array.isArray(value) ? "[...]" : Object(value) === value ? "{...}" : String(value);
}

/** @param {number} place @param {unknown} text @param {unknown} whole */
function see(place, text, whole) {
  if (typeof text === "string" && text.length <= MAX_TEXT && !isFailing) {
    const key = `${place} ${text}`;
    const members = () => Object.entries(Object.getOwnPropertyDescriptors(whole)).slice(0, MAX_MEMBERS);
    const described = () => `{ ${members().map(([name, it]) => `${name}: ${it.value === text ? JSON.stringify(text) : brief(it.value)}`).join(", ")} }`;
    const known = seen.get(key) ?? { place, text, whole: Object(whole) === whole ? described() : "" };
    if (seen.delete(key) || seen.size < MAX_SEEN) seen.set(key, known);
  }
  return text;
}
Object.defineProperty(globalThis, "_tera_see", { value: see });
Object.defineProperty(globalThis, "_tera_note", {
  value: (/** @type {number} */ first, /** @type {(() => unknown)[]} */ ...reads) => (isFailing ? undefined : traits.note(first, reads)),
});

/**
 * @param {string} url
 * @param {number} length of what has run since the last look, which at first is the whole script
 * @returns the offset of each line's first word, or null for other code, and for code that was compiled first
 */
function source(url, length) {
  if (!sources.has(url)) {
    sources.set(url, null);
    const name = url.startsWith("file:") ? relative(root, fileURLToPath(url)) : ".";
    const text = name.startsWith(".") || name.includes("node_modules") ? "" : readFileSync(join(root, name), "utf8");
    // Node may drop a byte order mark, and add a comment with the URL.
    if (text && length >= text.length - 1 && length <= text.length + `\n\n//# sourceURL=${url};`.length) {
      let offset = 0;
      const starts = text.split("\n").map((line) => {
        const start = /^\s*([})\];]*\s*$|\/[/*]|\*)/.test(line) ? -1 : offset + line.search(/[^\s}]/);
        offset += line.length + 1;
        return start;
      });
      sources.set(url, { name, starts });
    }
  }
  return sources.get(url);
}

/** @returns the lines of each file that ran since the last call */
function take() {
  /** @type {Lines} */
  const lines = {};
  session.post("Profiler.takePreciseCoverage", (_, coverage) => {
    for (const { url, functions } of coverage?.result ?? []) {
      const file = source(url, functions[0]?.ranges[0]?.endOffset ?? 0);
      if (!file || /(^|[\\/.])tests?[\\/.]/.test(file.name)) continue;
      // An inner range comes after those around it.
      const ranges = functions.flatMap((it) => it.ranges);
      const ran = (/** @type {number} */ at) => ranges.findLast((it) => it.startOffset <= at && at < it.endOffset)?.count;
      lines[file.name] = file.starts.flatMap((start, index) => (ran(start) ? [index + 1] : []));
    }
  });
  return lines;
}

/** @param {boolean} held */
function asserted(held) {
  traits.endAssertion();
  const lines = take();
  if (Object.keys(lines).length > 0) steps.push(lines);
  if (!held && !isFailing) [isFailing, late] = [true, steps.at(-1) ?? {}];
}

/** @param {boolean} failed */
function note(failed) {
  asserted(!failed);
  traits.endTest(failed);
  /** @type {Lines} */
  const lines = {};
  for (const [name, own] of steps.flatMap(Object.entries)) lines[name] = [...new Set([...(lines[name] ?? []), ...own])];
  const record = JSON.stringify({ name: "", failed, lines, late, seen: [...seen.values()].reverse() });
  seen.clear();
  [isFailing, hasFailed, steps, late] = [false, hasFailed || failed, [], {}];
  if (!noted.has(record)) appendFileSync(join(__dirname, `${process.pid}.jsonl`), `${record}\n`);
  noted.add(record);
}

// These are Node programs too, and only start those that run the tests.
const isManager = /[\\/](npm|npx|pnpm|yarn)(-cli)?(\.c?js)?$/.test(process.argv[1] ?? "");
if (!isManager && !process.execArgv.includes("--test")) {
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });

  const { emit } = EventEmitter.prototype;
  /** @this {EventEmitter} @param {any} event @param {any[]} rest */
  EventEmitter.prototype.emit = function (event, ...rest) {
    const said = `${this.constructor?.name} ${String(event)}`;
    if (said === "Runner fail") asserted(false);
    else if (said === "Test result") asserted(rest[0]?.ok !== false || Boolean(rest[0].todo));
    else if (said === "Runner test end" || said === "Test end") note(isFailing);
    else if (said === "Runner start" || (said === "Test prerun" && noted.size === 0)) take();
    return emit.call(this, event, ...rest);
  };

  // node:test tells nobody in its own process that a test has ended.
  const hook = createHook({
    init(_, type, __, /** @type {any} */ test) {
      if (type !== "Test" || !test.postRun) return;
      hook.disable();
      const [prototype, postRun] = [Object.getPrototypeOf(test), test.postRun];
      prototype.postRun = function (/** @type {unknown[]} */ ...rest) {
        if (this.parent && !this.skipped && this.subtests?.length === 0) note(!this.passed);
        return postRun.apply(this, rest);
      };
    },
  }).enable();

  // A plain script is one test, and so is what ran up to a crash.
  process.on("exit", (code) => {
    if (noted.size === 0 || (code !== 0 && !hasFailed)) note(code !== 0);
    traits.write(join(__dirname, `${process.pid}.traits`));
  });
}
