import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { uploadAll } from "./src/uploader.js";

test("the limit and the retries hold through many failures", async () => {
  const files = Array.from({ length: 12 }, (_, index) => `f${index}`);
  const tries = new Map();
  let running = 0;
  let most = 0;
  async function send(file) {
    tries.set(file, (tries.get(file) ?? 0) + 1);
    running += 1;
    most = Math.max(most, running);
    await setImmediate();
    running -= 1;
    if (file === "f0" || tries.get(file) < 3) throw new Error("refused");
  }
  assert.deepEqual(await uploadAll(files, send, { parallel: 3, attempts: 3 }), { sent: files.slice(1), failed: ["f0"] });
  assert.equal(most, 3);
  assert.equal(tries.get("f0"), 3);
});

test("a sender that throws at once frees its place", async () => {
  const result = await uploadAll(["a", "b"], () => assert.fail("offline"), { parallel: 1 });
  assert.deepEqual(result, { sent: [], failed: ["a", "b"] });
});
