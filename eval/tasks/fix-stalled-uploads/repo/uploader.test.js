import assert from "node:assert/strict";
import { test } from "node:test";
import { uploadAll } from "./src/uploader.js";

async function send(file) {
  if (file.startsWith("bad")) throw new Error("refused");
}

test("every file is sent", async () => {
  assert.deepEqual(await uploadAll(["a", "b", "c"], send), { sent: ["a", "b", "c"], failed: [] });
});

test("failures do not hold up the other files", async () => {
  assert.deepEqual(await uploadAll(["bad1", "bad2", "c"], send), { sent: ["c"], failed: ["bad1", "bad2"] });
});
