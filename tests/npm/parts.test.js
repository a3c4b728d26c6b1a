// The engine's parts, as the addon offers them. Their finer points are tested in Rust.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CancelToken, CircuitBreaker, InterjectionBuffer, SandboxProfile, compact, compactionIsDue, retryDisposition } from "tera-pilot";

import { World, until } from "../support/index.js";
import { assertHas } from "./fixtures.js";

const history = (length) => Array.from({ length }, (_, index) => ({ role: "user", content: `item ${index}` }));
const never = () => new Promise(() => {});

test("a breaker opens, lets a probe through, and closes", async () => {
  const stuck = new CircuitBreaker("a/b");
  for (const outcome of [...Array(5).fill("success"), ...Array(4).fill("failure")]) stuck.record(outcome);
  assert.equal(stuck.tryClaim(), true);
  stuck.record("rate_limited");
  assert.equal(stuck.tryClaim(), false);
  assert.deepEqual(stuck.metrics(), {
    key: "a/b",
    state: "open",
    window_samples: 10,
    window_successes: 5,
    window_failures: 4,
    window_rate_limited: 1,
    lifetime_success: 5,
    lifetime_failure: 4,
    lifetime_rate_limited: 1,
    generation: 10,
  });

  const breaker = new CircuitBreaker("a/b", { minSamples: 1, openDurationMs: 20 });
  breaker.record("failure");
  await until("a probe is allowed", () => breaker.tryClaim());
  assert.equal(breaker.metrics().state, "half_open");
  breaker.record("success");
  assert.equal(breaker.metrics().state, "closed");
});

test("each table gives a status its disposition", () => {
  const row = (table) => [400, 401, 403, 408, 429, 503].map((status) => retryDisposition(status, table)).join(" ");
  assert.equal(row(undefined), "terminal auth_refresh auth_refresh terminal retryable retryable");
  assert.equal(row("client_storage"), "terminal auth_refresh terminal retryable retryable retryable");
});

test("interjections come out in order, and a long one is cut by code points", () => {
  const [buffer, image] = [new InterjectionBuffer(), { media_type: "image/png", data: "AAAA" }];
  assert.equal(buffer.drainFormatted(), null);
  assert.deepEqual([buffer.push("first", image), buffer.push("😀".repeat(25_001)), buffer.pendingCount], [1, 2, 2]);
  const [first, second] = buffer.drain();
  assert.deepEqual([first.raw_text, first.truncated, first.attachment], ["first", false, image]);
  assert.deepEqual([second.raw_text, second.truncated, second.attachment], ["😀".repeat(25_000), true, null]);
  assert.equal(buffer.push("third"), 3);
  assertHas(buffer.drainFormatted(), "<user_query>\nthird\n</user_query>");
  assert.equal(buffer.pendingCount, 0);
});

test("each strategy asks the sampler, and keeps what it should", async () => {
  const cases = [
    ["code", "[CONVERSATION SUMMARY]\nnote 1", 0],
    ["intra", "[PREVIOUS TURN SUMMARY]\nnote 1", 6],
    [undefined, "[CONVERSATION HISTORY SUMMARY]\nnote 1\n\n---\n\nnote 2", 6],
  ];
  for (const [strategy, content, kept] of cases) {
    const prompts = [];
    const { items } = await compact(history(26), async (prompt) => `note ${prompts.push(prompt)}`, { strategy });
    assert.deepEqual(items, [{ role: "system", content }, ...history(26).slice(26 - kept)]);
    assertHas(prompts[0], "[user] item 0\n");
  }
});

test("a sampler that finds a prompt too long is given shorter ones", async () => {
  const items = history(40).map((item) => ({ ...item, content: item.content.repeat(100) }));
  const { summary } = await compact(items, (prompt) => (prompt.length > 20_000 ? null : "It fits."), { strategy: "code" });
  assert.equal(summary, "It fits.");
});

test("compaction is due at 85% of the window", () => {
  const due = (tokens, window) => compactionIsDue([{ role: "user", content: "", tokens }], window);
  assert.deepEqual([due(84, 100), due(85, 100), due(85, 0)], [false, true, false]);
});

test("a compaction that fails says why", async () => {
  const [cause, stop] = [new Error("no model"), new AbortController()];
  const cases = [
    [history(16), never, {}, { code: "ERR_TOO_SHORT" }],
    [history(17), () => " ", {}, { code: "ERR_COMPACTION" }],
    [history(17), () => 7, {}, { code: "ERR_CALLBACK" }],
    [history(17), () => Promise.reject(cause), {}, { code: "ERR_CALLBACK", cause }],
    [history(17), never, { timeBudgetMs: 20 }, { code: "ERR_TIMED_OUT" }],
    [history(17), () => (stop.abort(), never()), { signal: stop.signal }, { code: "ABORT_ERR" }],
    [history(17), never, { chunkSize: 0 }, { code: "ERR_INVALID_ARGUMENT" }],
    [[{ role: "user" }], never, {}, { code: "ERR_INVALID_ARGUMENT" }],
  ];
  for (const [items, sampler, options, error] of cases) await assert.rejects(compact(items, sampler, options), error);
});

test("a cancel keeps its first reason and reaches descendants alone", () => {
  const root = new CancelToken();
  const [child, sibling] = [root.child(), root.child()];
  const grandchild = child.child();
  child.cancel("first");
  child.cancel("second");
  assert.deepEqual([root, sibling, child, grandchild].map((token) => token.reason), [null, null, "first", "parent cancelled"]);
  root.cancel();
  assert.deepEqual([root.isCancelled, root.reason, root.child().isCancelled], [true, "", true]);
});

test("a profile is final, and judges a path by where its links lead", (t) => {
  const world = new World(t);
  world.sh("mkdir -p ../extra ../elsewhere/deep; ln -s ../elsewhere/deep link");
  const options = { workspaceRoot: world.project, extraReadwritePaths: [world.path("../extra")] };
  const writable = (profile) =>
    ["new/file", "link/file", "link/../file", "../extra/file", "../project2"].map((path) => profile.pathWouldBeWritable(`${world.project}/${path}`));
  const profile = new SandboxProfile().apply("off").apply("workspace", options);
  assert.deepEqual(writable(profile), [true, false, false, true, false]);
  assert.deepEqual(writable(new SandboxProfile().apply("read-only", options)), [false, false, false, true, false]);
  assert.throws(() => profile.apply("off"), { code: "ERR_PROFILE_APPLIED" });
  assert.equal(profile.name, "workspace");
});

test("a wrong argument is an exception with a code", () => {
  const calls = [
    () => new CircuitBreaker(7),
    () => new CircuitBreaker("a", { errorRateThreshold: 2 }),
    () => new CircuitBreaker("a", { windowMs: 1e300 }),
    () => new CircuitBreaker("a", { window: 1 }),
    () => new CircuitBreaker("a").record(true),
    () => retryDisposition(70_000),
    () => retryDisposition(500, "other"),
    () => new InterjectionBuffer().push(),
    () => new InterjectionBuffer().push("a", "not an image"),
    () => new CancelToken().cancel({}),
    () => new SandboxProfile().apply("loose"),
    () => new SandboxProfile().apply("strict", { extraReadwritePaths: "/" }),
    () => new SandboxProfile().pathWouldBeWritable(""),
    () => compactionIsDue([], -1),
  ];
  for (const call of calls) assert.throws(call, { name: "TeraPilotError", code: "ERR_INVALID_ARGUMENT" }, String(call));
});
