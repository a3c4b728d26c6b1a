import assert from "node:assert/strict";
import { test } from "node:test";
import { createApp } from "./src/app.js";

const app = createApp();
app.get("/books/:id", ({ params }) => ({ ...params }));
app.get("/books/new", ({ params }) => ({ form: true, ...params }));
app.post("/books/import", () => "imported");
app.get("/v1.0/:shelf/books/:id", ({ params }) => ({ ...params }));

test("parameters are decoded after the path is split", () => {
  assert.deepEqual(app.handle("GET", "/v1.0/a%2Fb/books/x%20y?z=1").body, { shelf: "a/b", id: "x y" });
  assert.equal(app.handle("GET", "/books/%zz").status, 400);
});

test("a plain route wins for its own method", () => {
  assert.deepEqual(app.handle("GET", "/books/new").body, { form: true });
  assert.deepEqual(app.handle("GET", "/books/import").body, { id: "import" });
});

test("other paths and methods are refused", () => {
  for (const path of ["/books/", "/books", "/books/1/2", "/v1x0/a/books/1"]) {
    assert.equal(app.handle("GET", path).status, 404, path);
  }
  assert.equal(app.handle("POST", "/books/7").status, 405);
  assert.equal(app.handle("PUT", "/books/import").headers.allow, "GET, POST");
});
