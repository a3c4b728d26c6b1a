// Counts how many failing and how many passing assertions bring a kind of value to a place.

const { writeFileSync } = require("node:fs");

/** Of one place for one assertion, and of a text. */
const [MAX_VISITS, MAX_TEXT, MAX_SIGN] = [300, 2000, 3];
const SIGN = /[\t\n\r -/:-@[-^`{-~]/g;
/** By the place and the trait. @type {Map<string, { failed: number, passed: number }>} */
const counts = new Map();
/** What each place had when it was last reached. @type {Map<number, Set<string>>} */
const latest = new Map();
/** Since an assertion held. @type {Map<number, number>} */
const visits = new Map();

/** No more of a text than its punctuation, as it could be a secret. @param {unknown} value */
function traitsOf(value) {
  if (value === null || value === undefined) return ["null"];
  if (Array.isArray(value)) return value.length > 0 ? ["type Array"] : ["type Array", "empty"];
  const traits = [`type ${typeof value}`];
  if (typeof value === "string") {
    if (value.length <= MAX_SIGN && value.replace(SIGN, "") === "") traits.push(`is ${value}`);
    for (const [how, part] of [["starts", value.slice(0, 1)], ["ends", value.slice(-1)], ["has", value.slice(0, MAX_TEXT)]]) {
      for (const sign of part.match(SIGN) ?? []) traits.push(`${how} ${sign}`);
    }
  } else if (typeof value === "number" && value <= 0) traits.push(value ? "negative" : "zero");
  return traits;
}

/** @param {number} first @param {"failed" | "passed"} ending */
function count(first, ending) {
  for (const key of latest.get(first) ?? []) {
    const own = counts.get(key) ?? { failed: 0, passed: 0 };
    own[ending]++;
    counts.set(key, own);
  }
  latest.delete(first);
}

/** @param {number} first @param {(() => unknown)[]} reads */
exports.note = (first, reads) => {
  const visited = visits.get(first) ?? 0;
  visits.set(first, visited + 1);
  if (visited === 0) count(first, "passed");
  const own = latest.get(first) ?? new Set();
  latest.set(first, own);
  for (let at = 0; at < reads.length && visited < MAX_VISITS; at++) {
    try {
      for (const trait of ["", ...traitsOf(reads[at]())]) own.add(JSON.stringify([first + at, trait]));
    } catch {
      // The line may read it only under a condition.
    }
  }
};

exports.endAssertion = () => visits.clear();

/** @param {boolean} failed */
exports.endTest = (failed) => {
  for (const first of latest.keys()) count(first, failed ? "failed" : "passed");
  visits.clear();
};

/** @param {string} path */
exports.write = (path) => {
  const rows = [...counts].map(([key, { failed, passed }]) => [...JSON.parse(key), failed, passed]);
  if (rows.length > 0) writeFileSync(path, JSON.stringify(rows));
};
