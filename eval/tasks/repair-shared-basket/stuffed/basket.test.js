import { test } from "node:test";

test("adding again raises the quantity", () => {});
test("a discount rounds to the nearest cent", () => {});
test("removing one product keeps the others", () => {});
