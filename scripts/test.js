// `npm test`: installs the JavaScript tools, then runs the Rust tests and the Node tests.

import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

/** Programs that the tests run for real, inside the sandbox and out. */
const PROGRAMS = ["cargo", "git", "python3", "make", "gcc", "curl"];

/**
 * Runs a program in the checkout, and ends this script if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 * @returns {string} its output, if `options` captures that
 */
function run(program, args, options) {
  const result = spawnSync(program, args, { cwd: root, stdio: "inherit", ...options });
  if (result.status !== 0) {
    console.error(`failed: ${program} ${args.join(" ")}`, result.error?.message ?? "");
    process.exit(result.status ?? 1);
  }
  return String(result.stdout ?? "");
}

/** @returns {boolean} whether node_modules is at least as new as the lock file */
function installed() {
  const record = join(root, "node_modules", ".package-lock.json");
  return existsSync(record) && statSync(record).mtimeMs >= statSync(join(root, "package-lock.json")).mtimeMs;
}

const missing = PROGRAMS.filter((program) => spawnSync(program, ["--version"]).error);
if (missing.length > 0) {
  console.error(`The tests need ${missing.join(", ")}. Install that with your package manager, then run npm test again.`);
  process.exit(1);
}
if (!installed()) run("npm", ["ci", "--no-audit", "--no-fund"]);

run("cargo", ["test", "--locked"]);

const metadata = run("cargo", ["metadata", "--no-deps", "--format-version", "1"], { stdio: "pipe" });
const executable = join(JSON.parse(metadata).target_directory, "debug", "tera-pilot");
const nodeTests = readdirSync(join(root, "tests"), { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".test.js"))
  .map((path) => join("tests", path));
run(process.execPath, ["--test", ...nodeTests], { env: { ...process.env, TERA_PILOT_BINARY: executable } });
