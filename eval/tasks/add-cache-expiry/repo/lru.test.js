import assert from "node:assert/strict";
import { test } from "node:test";
import { LruCache } from "./lru.js";

test("the least recently used entry is evicted", () => {
  const cache = new LruCache(2);
  cache.set("a", 1);
  cache.set("b", 2);
  cache.get("a");
  cache.set("c", 3);
  assert.deepEqual(["a", "b", "c"].map((key) => cache.get(key)), [1, undefined, 3]);
});

test("an entry expires", () => {
  let time = 0;
  const cache = new LruCache(2, { ttl: 100, now: () => time });
  cache.set("a", 1);
  time = 150;
  assert.equal(cache.get("a"), undefined);
});
