import assert from "node:assert/strict";
import { test } from "node:test";
import { topScores } from "./scores.js";

test("other scores are ranked by value", () => {
  assert.deepEqual(topScores([80, 1200, 7, 80, 301], 4), [1200, 301, 80, 80]);
});

test("no scores give an empty board", () => {
  assert.deepEqual(topScores([], 2), []);
});
