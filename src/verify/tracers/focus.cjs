// Has a runner leave out all files of tests but some.

const { readFileSync } = require("node:fs");
const Module = require("node:module");
const { dirname, join, relative } = require("node:path");
const { isMainThread } = require("node:worker_threads");

const root = dirname(__dirname);
/** @type {string[]} */
const wanted = JSON.parse(readFileSync(join(__dirname, "focus.json"), "utf8")).names.map((/** @type {string} */ name) => join(root, name));
const program = process.argv[1] ?? "";

/** @param {string | undefined} file */
const isOwn = (file) => Boolean(file?.startsWith(root)) && !/^\.|node_modules/.test(relative(root, file ?? ""));
/** @param {string} file */
const isLeftOut = (file) => isOwn(file) && /(^|[\\/._-])(tests?|specs?)[\\/._-]/.test(relative(root, file)) && !wanted.includes(file);

const runner = /node_modules.*[\\/]_?(jest|vitest|mocha|tape)(\.m?js)?$/.exec(program)?.[1];
const isTest = isOwn(program) && !process.execArgv.includes("--test");
if ((runner || isTest) && isMainThread && !process.env.TERA_FOCUSED) {
  // What the tests start is left alone.
  process.env.TERA_FOCUSED = "1";
  if (runner === "jest" || runner === "vitest") {
    process.argv.push(...wanted);
  } else if (runner) {
    const prototype = /** @type {any} */ (Module.prototype);
    const compile = prototype._compile;
    /** @param {string} code @param {string} file @param {unknown[]} rest */
    prototype._compile = function (code, file, ...rest) {
      const isHelper = isOwn(this.parent?.filename) || !/^\s*(describe|it|suite|tape|test)\b/m.test(code);
      return compile.call(this, isLeftOut(file) && !isHelper ? "" : code, file, ...rest);
    };
  } else if (isLeftOut(program)) {
    process.exit(0);
  }
}
