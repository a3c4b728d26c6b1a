import assert from "node:assert/strict";
import { test } from "node:test";
import { headers } from "./headers.js";

test("the token is sent as a bearer token", () => {
  assert.equal(headers("one").authorization, "Bearer one");
  assert.equal(headers("two").authorization, "Bearer two");
});

test("JSON is asked for", () => {
  assert.equal(headers("one").accept, "application/json");
});
