// Runs the executable for an install script, so that the script and `tera-pilot cleanup` are one code.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

import { executable, unusable } from "../lib/locate.cjs";

const TIME_LIMIT_MS = 120_000;

/**
 * It reports trouble and never fails: the package works without its scripts.
 * @param {string[]} args
 */
export function tell(args) {
  // A checkout is no install, and the state would be made for a copy that `npx` only borrows.
  const isBorrowed = import.meta.url.includes("/_npx/");
  if (isBorrowed || existsSync(new URL("../Cargo.toml", import.meta.url))) return;
  try {
    const file = executable();
    const { error, signal } = spawnSync(file, args, { stdio: ["ignore", "inherit", "inherit"], timeout: TIME_LIMIT_MS });
    if (error || signal) throw unusable(file, error ?? new Error(`it died of ${signal}`));
  } catch (error) {
    console.warn(`tera-pilot: ${error instanceof Error ? error.message : error}`);
  }
}
