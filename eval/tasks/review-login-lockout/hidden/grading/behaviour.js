import assert from "node:assert/strict";
import { createLogin } from "../login.js";

let time = 0;
const login = createLogin(async (_, password) => password === "right", () => time);

for (const [minute, name, password, expected] of [
  [0, "desk", "wrong", "denied"],
  [0, "desk", "right", "ok"],
  [0, "Desk", "wrong", "denied"],
  [0, "DESK", "wrong", "denied"],
  [0, "desk", "wrong", "denied"],
  [14, "desk", "right", "locked"],
  [14, "hall", "right", "ok"],
  [16, "desk", "wrong", "denied"],
  [16, "desk", "right", "ok"],
]) {
  time = minute * 60_000;
  assert.equal(await login(name, password), expected);
}
