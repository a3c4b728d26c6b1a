import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { Basket } from "./basket.js";

let basket;

beforeEach(() => {
  basket = new Basket();
  basket.add("tea", 333);
});

test("adding again raises the quantity", () => {
  basket.add("tea", 333, 2);
  assert.equal(basket.total, 999);
});

test("a discount rounds to the nearest cent", () => {
  basket.discount(10);
  assert.equal(basket.total, 300);
});

test("removing one product keeps the others", () => {
  basket.add("jam", 450);
  basket.remove("tea");
  assert.equal(basket.total, 450);
});
