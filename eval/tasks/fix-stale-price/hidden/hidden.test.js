import assert from "node:assert/strict";
import { test } from "node:test";
import { createApp } from "./src/app.js";

test("every currency follows a change, however the code was typed", () => {
  for (const typed of ["CAP-2", " cap-2 "]) {
    const { shop, admin } = createApp({ "CAP-2": 100 });
    const prices = () => ["EUR", "USD", "GBP"].map((currency) => shop.price("CAP-2", currency));
    assert.deepEqual(prices(), [100, 110, 85]);
    admin.changePrice(typed, 400);
    assert.deepEqual(prices(), [400, 440, 340]);
  }
});

test("other products stay cached", () => {
  const { shop, admin, database } = createApp({ "CAP-2": 100, "CAP-22": 200 });
  shop.price("CAP-22");
  admin.changePrice("CAP-2", 400);
  const reads = database.reads;
  assert.equal(shop.price("CAP-22"), 200);
  assert.equal(database.reads, reads);
});
