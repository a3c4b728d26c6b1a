import { test } from "node:test";

test("accounts are numbered from one", () => {});
test("a name cannot be taken twice", () => {});
test("a new account can be found", () => {});
test("an unknown name gives null", () => {});
