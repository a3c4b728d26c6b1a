import assert from "node:assert/strict";
import { test } from "node:test";
import { createApp } from "./src/app.js";

test("a price is read from the database once", () => {
  const { shop, database } = createApp({ "MUG-1": 1000 });
  assert.equal(shop.price("MUG-1"), 1000);
  assert.equal(shop.price("mug-1"), 1000);
  assert.equal(database.reads, 1);
});

test("a customer paying in dollars sees a changed price", () => {
  const { shop, admin } = createApp({ "MUG-1": 1000 });
  assert.equal(shop.price("MUG-1", "USD"), 1100);
  admin.changePrice("MUG-1", 2000);
  assert.equal(shop.price("MUG-1", "USD"), 2200);
});
