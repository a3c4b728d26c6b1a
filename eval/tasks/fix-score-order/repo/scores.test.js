import assert from "node:assert/strict";
import { test } from "node:test";
import { topScores } from "./scores.js";

test("the best scores come first", () => {
  assert.deepEqual(topScores([3, 7, 5], 2), [7, 5]);
});

test("scores of different lengths are ranked by value", () => {
  assert.deepEqual(topScores([9, 100, 25], 3), [100, 25, 9]);
});

test("the input is left as it was", () => {
  const scores = [1, 3, 2];
  topScores(scores, 1);
  assert.deepEqual(scores, [1, 3, 2]);
});
