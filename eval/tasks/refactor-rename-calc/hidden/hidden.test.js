import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as fuel from "./src/fuel.js";
import { label } from "./src/label.js";
import { totalWeight } from "./src/manifest.js";
import * as index from "./src/parcel/index.js";
import * as weight from "./src/parcel/weight.js";

const parcel = { to: "Depot 4", kg: 2.5, cm: [10, 10, 10] };

test("only the weight function has a new name", () => {
  assert.deepEqual(Object.keys(weight), ["billableWeight"]);
  assert.deepEqual(Object.keys(index), ["MAX_KG", "billableWeight"]);
  assert.deepEqual(Object.keys(fuel), ["calc"]);
});

test("no alias is left", () => {
  for (const file of ["parcel/weight", "parcel/index", "manifest", "label"]) {
    assert.doesNotMatch(readFileSync(`src/${file}.js`, "utf8"), /\bcalc\b/, file);
  }
});

test("every caller still works", async () => {
  assert.equal(totalWeight([parcel, parcel]), 6);
  assert.equal(await label(parcel), "Depot 4 / 3 kg");
});
