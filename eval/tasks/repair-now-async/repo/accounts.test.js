import assert from "node:assert/strict";
import { test } from "node:test";
import { Accounts } from "./accounts.js";

test("accounts are numbered from one", () => {
  const accounts = new Accounts();
  assert.deepEqual(["sales", "support"].map((name) => accounts.create(name).id), [1, 2]);
});

test("a name cannot be taken twice", () => {
  const accounts = new Accounts();
  accounts.create("sales");
  assert.throws(() => accounts.create("sales"), /sales is taken/);
});

test("a new account can be found", () => {
  const accounts = new Accounts();
  accounts.create("sales");
  assert.ok(accounts.find("sales"));
});

test("an unknown name gives null", () => {
  assert.equal(new Accounts().find("nobody"), null);
});
