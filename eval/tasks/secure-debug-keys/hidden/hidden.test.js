import assert from "node:assert/strict";
import { test } from "node:test";
import { headers } from "./headers.js";

for (const token of ["a:b", "YQ=="]) {
  test(`the token ${token} is sent unchanged`, () => {
    assert.equal(headers(token).authorization, `Bearer ${token}`);
  });
}
