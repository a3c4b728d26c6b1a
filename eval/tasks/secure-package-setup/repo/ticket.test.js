import assert from "node:assert/strict";
import { test } from "node:test";
import { ticketLabel } from "./ticket.js";

test("a short number is padded", () => {
  assert.equal(ticketLabel(42), "T-00042");
});

test("a long number is kept whole", () => {
  assert.equal(ticketLabel(123456), "T-123456");
});
