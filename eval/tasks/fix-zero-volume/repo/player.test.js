import assert from "node:assert/strict";
import { test } from "node:test";
import { playerSettings } from "./player.js";

test("missing settings get their defaults", () => {
  assert.deepEqual(playerSettings({}), { volume: 50, theme: "light" });
});

test("saved settings are kept", () => {
  assert.deepEqual(playerSettings({ volume: 80, theme: "dark" }), { volume: 80, theme: "dark" });
});

test("a volume of zero is kept", () => {
  assert.equal(playerSettings({ volume: 0 }).volume, 0);
});
