// What the scripts know of the checkout, and how they run programs in it.

import { spawnSync } from "node:child_process";
import { readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = dirname(dirname(fileURLToPath(import.meta.url)));
export const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

/**
 * Runs a program in the checkout, and throws if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 * @returns {string} its output, if `options` captures that
 */
export function run(program, args, options) {
  const result = spawnSync(program, args, { cwd: root, stdio: "inherit", maxBuffer: 1 << 30, ...options });
  if (result.status === 0) return String(result.stdout ?? "");
  throw new Error(`failed: ${program} ${args.join(" ")}\n${result.error?.message ?? result.stderr ?? ""}`.trim());
}

/** @type {(program: string, args: string[], options?: import("node:child_process").SpawnSyncOptions) => string} */
export const output = (program, args, options) => run(program, args, { stdio: "pipe", ...options });

/** @param {string} program */
export const hasProgram = (program) => !spawnSync(program, ["--version"]).error;

/** @returns {string} cargo's target folder */
export const targetFolder = () => JSON.parse(output("cargo", ["metadata", "--no-deps", "--format-version", "1"])).target_directory;

/**
 * Does a script's work if that script is the one that Node was given. A failure is one message.
 * @param {string} url the script's `import.meta.url`
 * @param {() => unknown} work
 */
export function main(url, work) {
  if (!process.argv[1] || realpathSync(process.argv[1]) !== fileURLToPath(url)) return;
  Promise.resolve()
    .then(work)
    .catch((error) => {
      console.error(error instanceof Error ? error.message : error);
      process.exit(1);
    });
}
