import assert from "node:assert/strict";
import { test } from "node:test";
import { quote } from "./src/quote.js";

test("a bulky parcel is charged by volume", () => {
  assert.equal(quote({ kg: 1, cm: [50, 40, 10] }), 821);
});

test("a heavy parcel is refused", () => {
  assert.throws(() => quote({ kg: 31, cm: [10, 10, 10] }), RangeError);
});
