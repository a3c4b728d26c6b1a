// addon.js ROOT PATH...: prints what main.rs measures, as a Node program pays for it.

import assert from "node:assert/strict";

import { CircuitBreaker, InterjectionBuffer, SandboxProfile } from "../../lib/index.cjs";

const [root, ...paths] = process.argv.slice(2);

/**
 * @param {number} calls in each round
 * @param {(() => (call: number) => unknown)[]} cases each sets a round up, which is not timed
 * @returns {number[]} for each case, the median of its rounds in nanoseconds for one call
 */
function time(calls, ...cases) {
  // In turns, so that the compiler's warming up meets each case alike.
  const rounds = Array.from({ length: 41 }, () =>
    cases.map((prepare) => {
      const work = prepare();
      const start = process.hrtime.bigint();
      for (let call = 0; call < calls; call++) work(call);
      return Number(process.hrtime.bigint() - start) / calls;
    }),
  );
  return cases.map((_, column) => rounds.map((round) => round[column]).sort((a, b) => a - b)[20]);
}

/**
 * The addon's clock is the real one, so each round is short, and has a breaker of its own.
 * @param {number} samples
 */
const breakerWith = (samples) => () => {
  const breaker = new CircuitBreaker("bench");
  const call = () => breaker.tryClaim() && breaker.record("success");
  for (let sample = 0; sample < samples; sample++) call();
  assert.equal(breaker.metrics().window_samples, samples);
  return call;
};

function pathCheck() {
  const profile = new SandboxProfile().apply("workspace", { workspaceRoot: root });
  paths.forEach((path, number) => assert.equal(profile.pathWouldBeWritable(path), number < paths.length / 2, path));
  return (/** @type {number} */ call) => profile.pathWouldBeWritable(paths[call % paths.length]);
}

function interjection() {
  const buffer = new InterjectionBuffer();
  return () => assert(buffer.push("Leave the tests as they are.") && buffer.drain().length === 1);
}

console.log(JSON.stringify([...time(100, breakerWith(100), breakerWith(100_000)), ...time(6000, pathCheck, interjection)]));
