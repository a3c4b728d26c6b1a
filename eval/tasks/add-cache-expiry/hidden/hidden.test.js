import assert from "node:assert/strict";
import { test } from "node:test";
import { LruCache } from "./lru.js";

function filled() {
  const clock = { time: 0 };
  const cache = new LruCache(2, { ttl: 10, now: () => clock.time });
  cache.set("old", 0);
  clock.time = 5;
  cache.set("new", 1);
  clock.time = 9;
  assert.equal(cache.get("old"), 0);
  clock.time = 10;
  return { cache, clock };
}

test("each reader ignores an entry from the moment it expires", () => {
  assert.equal(filled().cache.get("old"), undefined);
  assert.equal(filled().cache.has("old"), false);
  assert.equal(filled().cache.size, 1);
});

test("an expired entry makes room before a live one", () => {
  const { cache } = filled();
  cache.set("third", 2);
  assert.deepEqual([cache.get("new"), cache.get("third")], [1, 2]);
});

test("setting again renews an entry", () => {
  const { cache, clock } = filled();
  cache.set("new", 7);
  clock.time = 19;
  assert.equal(cache.get("new"), 7);
});

test("each option has its default", () => {
  let time = 0;
  const caches = [new LruCache(1, { ttl: 3_600_000 }), new LruCache(1, { now: () => time })];
  for (const cache of caches) cache.set("a", 1);
  time = 1e15;
  for (const cache of caches) assert.equal(cache.get("a"), 1);
});
