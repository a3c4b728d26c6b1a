import assert from "node:assert/strict";
import { test } from "node:test";
import { Accounts } from "./accounts.js";

test("accounts are numbered from one", async () => {
  const accounts = new Accounts();
  assert.equal((await accounts.create("sales")).id, 1);
  assert.equal((await accounts.create("support")).id, 2);
});

test("a name cannot be taken twice", async () => {
  const accounts = new Accounts();
  await accounts.create("sales");
  await assert.rejects(accounts.create("sales"), /sales is taken/);
});

test("a new account can be found", async () => {
  const accounts = new Accounts();
  await accounts.create("sales");
  assert.ok(await accounts.find("sales"));
});

test("an unknown name gives null", async () => {
  assert.equal(await new Accounts().find("nobody"), null);
});
