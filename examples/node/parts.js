// node parts.js
// The engine's parts on their own. It needs no model.

import { CancelToken, CircuitBreaker, InterjectionBuffer, SandboxProfile, compact, retryDisposition } from "tera-pilot";

const profile = new SandboxProfile().apply("workspace", { workspaceRoot: "." });
console.log("writable:", profile.pathWouldBeWritable("src/new.js"), profile.pathWouldBeWritable("../other"));

const breaker = new CircuitBreaker("local/model", { minSamples: 2 });
for (const status of [503, 429, 200]) {
  if (!breaker.tryClaim()) break;
  breaker.record(status === 200 ? "success" : status === 429 ? "rate_limited" : "failure");
  console.log(status, "is", retryDisposition(status));
}
console.log("breaker:", breaker.metrics().state);

const buffer = new InterjectionBuffer();
buffer.push("Use tabs.");
console.log(buffer.drainFormatted());

const token = new CancelToken();
const history = Array.from({ length: 8 }, (_, index) => ({ role: "user", content: `Step ${index}` }));
const sampler = async (/** @type {string} */ prompt) => `${prompt.match(/Step/g)?.length} steps were taken.`;
const { summary, items } = await compact(history, sampler, { strategy: "intra", keepRecent: 2, signal: token });
console.log(summary, items.length, "items remain.");

const child = token.child();
token.cancel("finished");
console.log("child:", child.reason);
