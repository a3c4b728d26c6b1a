import assert from "node:assert/strict";
import { test } from "node:test";
import { createApp } from "./src/app.js";

test("a plain route gets the query", () => {
  const app = createApp();
  app.get("/books", (request) => request.query.sort);
  assert.equal(app.handle("GET", "/books?sort=year").body, "year");
  assert.equal(app.handle("POST", "/books").headers.allow, "GET");
  assert.equal(app.handle("GET", "/films").status, 404);
});

test("a parameter reaches the handler", () => {
  const app = createApp();
  app.get("/books/:id", (request) => request.params.id);
  assert.equal(app.handle("GET", "/books/42").body, "42");
});
