import assert from "node:assert/strict";
import { test } from "node:test";
import { playerSettings } from "./player.js";

test("each setting falls back on its own", () => {
  assert.deepEqual(playerSettings({ volume: 0, theme: "dark" }), { volume: 0, theme: "dark" });
  assert.deepEqual(playerSettings({ theme: "blue" }), { volume: 50, theme: "blue" });
});

test("the lowest audible volume is kept", () => {
  assert.deepEqual(playerSettings({ volume: 1 }), { volume: 1, theme: "light" });
});
