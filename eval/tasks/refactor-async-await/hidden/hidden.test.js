import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { loadAvatar, loadDashboard } from "./dashboard.js";

function load(failing) {
  const events = [];
  const request = (name, value) => async () => {
    events.push("start");
    await setImmediate();
    events.push("end");
    if (name === failing) throw new Error(name);
    return value;
  };
  const api = { user: request("user", { id: 1, name: "A" }), orders: request("orders", []), avatar: request("avatar", { url: "a" }) };
  const spinner = { show: () => events.push("show"), hide: () => events.push("hide") };
  return { events, result: loadDashboard(api, spinner, "a") };
}

test("both functions are async, and no chain is left", () => {
  for (const action of [loadAvatar, loadDashboard]) assert.equal(action.constructor.name, "AsyncFunction");
  const code = readFileSync("dashboard.js", "utf8").replace(/\/\*[^]*?\*\/|\/\/.*/g, "");
  assert.doesNotMatch(code, /\.\s*(then|catch|finally)\s*\(/);
});

test("orders and avatar load together, under the spinner", async () => {
  const { events, result } = load();
  await result;
  assert.deepEqual(events, ["show", "start", "end", "start", "start", "end", "end", "hide"]);
});

test("only a failed avatar is forgiven", async () => {
  assert.equal((await load("avatar").result).avatar, "default.png");
  for (const name of ["user", "orders"]) {
    const { events, result } = load(name);
    await assert.rejects(result, { message: name });
    assert.ok(events.includes("hide"));
  }
});
