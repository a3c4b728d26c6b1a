// `node scripts/publish.js FOLDER [npm's flags]`: publishes a release's tarballs to npm's registry.
//
// npm passes over an optional dependency that it cannot get, and reports success. So tera-pilot goes
// last, once the registry serves every platform. What is already there is skipped.

import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { main, manifest, run } from "./checkout.js";
import { mainPackage, tarballName } from "./pack.js";

const PATIENCE_MS = 15 * 60_000;

/**
 * It downloads the tarball into an empty cache, as a registry may list a version before it serves it.
 * @param {string} name
 */
function isServed(name) {
  const cache = mkdtempSync(join(tmpdir(), "tera-pilot-publish-"));
  const { status } = spawnSync("npm", ["cache", "add", "--cache", cache, `${name}@${manifest.version}`], { stdio: "ignore" });
  rmSync(cache, { recursive: true, force: true });
  return status === 0;
}

main(import.meta.url, async () => {
  const [folder = "dist", ...flags] = process.argv.slice(2);
  const { version } = manifest;
  const tarball = (/** @type {string} */ name) => resolve(folder, tarballName(name, version));
  const platforms = Object.keys(mainPackage().manifest.optionalDependencies);
  const missing = [...platforms, manifest.name].map(tarball).filter((path) => !existsSync(path));
  if (missing.length > 0) throw new Error(`Nothing was published, as these are missing:\n${missing.join("\n")}`);

  const tag = version.includes("-") ? "next" : "latest";
  const publish = (/** @type {string} */ name) => run("npm", ["publish", tarball(name), "--access", "public", "--tag", tag, ...flags]);

  const added = platforms.filter((name) => !isServed(name));
  added.forEach(publish);
  const deadline = Date.now() + PATIENCE_MS;
  for (const name of added) {
    while (!isServed(name)) {
      if (Date.now() > deadline) throw new Error(`The registry does not serve ${name} yet. Run this again later.`);
      await sleep(10_000);
    }
  }
  if (!isServed(manifest.name)) publish(manifest.name);
});
