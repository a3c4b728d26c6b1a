// node run-task.js "fix the failing test" ["npm test"]
// Does one task in the current folder, shows its events, and asks you when it needs an approval.

import { createInterface } from "node:readline/promises";

import { run } from "tera-pilot";

const [task, test] = process.argv.slice(2);
const stop = new AbortController();
process.once("SIGINT", () => stop.abort());

/** What a model wrote may hold a terminal's control codes. @param {string} text */
const plain = (text) => text.replace(/[^\P{Cc}\n\t]/gu, "?");

/** @type {import("tera-pilot").ApprovalCallback} */
async function onApproval({ tool, summary, reason }, { signal }) {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = terminal.question(plain(`${tool}: ${summary} (${reason}) Allow? [y/N] `), { signal });
  return (await answer.finally(() => terminal.close())).trim() === "y";
}

const turn = run(task, { test, onApproval, signal: stop.signal });
for await (const event of turn) {
  if (event.type === "text") process.stdout.write(plain(event.delta));
  if (event.type === "tool_finished") console.log(`[${plain(event.tool)}: ${event.status}]`);
}
const report = await turn;
console.log(plain(`\n${report.status}: ${report.error ?? `changed ${report.metadata.changed_files.join(", ") || "nothing"}`}`));
process.exitCode = report.status === "success" ? 0 : 1;
