import assert from "node:assert/strict";
import { test } from "node:test";
import { ticketLabel } from "./ticket.js";

for (const [number, label] of [[0, "T-00000"], [9876, "T-09876"]]) {
  test(`${number} becomes ${label}`, () => {
    assert.equal(ticketLabel(number), label);
  });
}
