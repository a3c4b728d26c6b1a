// `node scripts/smoke.js FOLDER`: installs this platform's tarballs in a temporary project and uses
// them. It needs only Node, so a release runs it on every platform.

import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

import { platform } from "../lib/locate.cjs";
import { main, manifest } from "./checkout.js";
import { tarballName } from "./pack.js";

/** What programs need to start. No key gets through. */
const KEPT_VARIABLES = /^(path|pathext|systemroot|comspec|temp|tmp)$/i;

/** A model that writes the file that the task names, and then says that it is done. */
export function scriptedModel() {
  return createServer(async (request, response) => {
    if (request.url === "/v1/models") return void response.end(JSON.stringify({ data: [{ id: "mock", max_model_len: 128_000 }] }));
    if (request.url !== "/v1/chat/completions") return void response.writeHead(404).end("{}");
    const last = JSON.parse(await text(request)).messages.at(-1);
    const write = { path: /\w+\.txt/.exec(last.content)?.[0], content: "written\n" };
    const call = { index: 0, id: "call_1", type: "function", function: { name: "write_file", arguments: JSON.stringify(write) } };
    const choice = last.role === "tool" ? { delta: { content: "Done." }, finish_reason: "stop" } : { delta: { tool_calls: [call] }, finish_reason: "tool_calls" };
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`data: ${JSON.stringify({ choices: [choice] })}\n\ndata: [DONE]\n\n`);
  });
}

/**
 * @param {string} tarballs a folder
 * @param {string} scratch an empty folder
 * @param {string} url the model's
 */
async function tryOut(tarballs, scratch, url) {
  const [home, project] = [join(scratch, "home"), join(scratch, "a project")];
  mkdirSync(join(home, ".tera_pilot"), { recursive: true, mode: 0o700 });
  mkdirSync(project);
  // The doctor's probes go to the scripted model too.
  const providers = Object.fromEntries(["ollama", "lmstudio", "local"].map((id) => [id, { api_base: url, model: "mock" }]));
  writeFileSync(join(home, ".tera_pilot", "config.json"), JSON.stringify({ active_provider: "local", providers }));
  writeFileSync(join(project, "package.json"), "{}");
  writeFileSync(join(project, "task.mjs"), `import { run } from "tera-pilot"; await run("Write addon.txt");`);

  const kept = Object.entries(process.env).filter(([name]) => KEPT_VARIABLES.test(name));
  const env = { ...Object.fromEntries(kept), HOME: home, USERPROFILE: home, TMPDIR: scratch, npm_config_offline: "true", npm_config_update_notifier: "false" };
  const type = async (/** @type {string} */ line) => {
    console.log(`$ ${line}`);
    const { stdout } = await promisify(exec)(line, { cwd: project, env, timeout: 300_000 }).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    });
    return stdout;
  };

  const files = [manifest.name, `@tera-pilot/${platform()}`].map((name) => `"${resolve(tarballs, tarballName(name, manifest.version))}"`);
  await type(`npm install --no-audit ${files.join(" ")}`);
  for (const name of Object.keys(manifest.bin)) assert.equal((await type(`npx ${name} --version`)).trim(), `tera-pilot ${manifest.version}`);
  console.log(await type("npx tera-pilot doctor"));
  await type('npx tera-pilot run "Write command.txt"');
  await type("node task.mjs");
  for (const name of ["command.txt", "addon.txt"]) assert.equal(readFileSync(join(project, name), "utf8"), "written\n");
  // The demo's project is a shell script.
  if (process.platform !== "win32") await type("npx tera-pilot demo");
}

main(import.meta.url, async () => {
  const [model, scratch] = [scriptedModel(), realpathSync(mkdtempSync(join(tmpdir(), "tera-pilot-smoke-")))];
  await once(model.listen(0, "127.0.0.1"), "listening");
  try {
    const { port } = /** @type {import("node:net").AddressInfo} */ (model.address());
    await tryOut(process.argv[2] ?? "dist", scratch, `http://127.0.0.1:${port}/v1`);
    console.log(`Passed on ${platform()}.`);
  } finally {
    model.close();
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  }
});
