// The engine's breaker, interjection buffer, compaction and sandbox profiles, for use on their own.
"use strict";

const { onAbort } = require("./cancel.cjs");
const { TeraPilotError, absolute, absoluteIfGiven, encode, invalid, messageOf, native, object } = require("./native.cjs");

/** @import * as api from "./index.cjs" */

class CircuitBreaker {
  #breaker;

  /**
   * @param {string} key
   * @param {api.BreakerOptions} options
   */
  constructor(key, options = {}) {
    this.#breaker = native((addon) => new addon.Breaker(key, encode(object(options))));
  }

  /** @returns {boolean} */
  tryClaim() {
    return native(() => this.#breaker.tryClaim());
  }

  /** @param {api.CallOutcome} outcome */
  record(outcome) {
    native(() => this.#breaker.record(outcome));
  }

  /** @returns {api.BreakerMetrics} */
  metrics() {
    return native(() => JSON.parse(this.#breaker.metrics()));
  }
}

/** @type {typeof api.retryDisposition} */
function retryDisposition(status, table = "server") {
  return native((addon) => JSON.parse(addon.retryDisposition(encode(status), table)));
}

class InterjectionBuffer {
  #buffer = native((addon) => new addon.InterjectionBuffer());

  /** @type {api.InterjectionBuffer["push"]} */
  push(text, attachment) {
    return native(() => this.#buffer.push(text, encode(attachment)));
  }

  /** @returns {number} */
  get pendingCount() {
    return native(() => this.#buffer.pendingCount());
  }

  /** @returns {api.Interjection[]} */
  drain() {
    return native(() => JSON.parse(this.#buffer.drain()));
  }

  /** @returns {string | null} */
  drainFormatted() {
    return native(() => this.#buffer.drainFormatted());
  }
}

/** @type {typeof api.compactionIsDue} */
function compactionIsDue(items, window) {
  return native((addon) => addon.compactionIsDue(encode(items), encode(window)));
}

/** @type {typeof api.compact} */
async function compact(items, sampler, options = {}) {
  const { signal, ...wishes } = object(options);
  if (typeof sampler !== "function") throw invalid("sampler: expected a function");
  const stop = new AbortController();
  const stopped = new Promise((_, reject) => stop.signal.addEventListener("abort", () => reject(stop.signal.reason)));
  stopped.catch(() => {});

  /** @type {(prompt: string, maxTokens: number) => Promise<string | null>} */
  const sample = async (prompt, maxTokens) => {
    try {
      stop.signal.throwIfAborted();
      const reply = await Promise.race([sampler(prompt, { maxTokens, signal: stop.signal }), stopped]);
      if (typeof reply === "string" || reply === null) return reply;
      throw invalid(`expected text or null, and got ${messageOf(reply)}`);
    } catch (cause) {
      stop.abort(new TeraPilotError("ERR_CALLBACK", `the sampler failed: ${messageOf(cause)}`, { cause }));
      throw stop.signal.reason;
    }
  };

  const endListening = onAbort(signal, (error) => stop.abort(error));
  try {
    return JSON.parse(await native((addon) => addon.compact(encode(items), encode(wishes), sample)));
  } catch (error) {
    throw stop.signal.aborted ? stop.signal.reason : error;
  } finally {
    endListening();
    stop.abort();
  }
}

class SandboxProfile {
  #profile = native((addon) => new addon.SandboxProfile());
  /** @type {{ name: api.ProfileName } | undefined} */
  #applied;

  /** @type {api.SandboxProfile["apply"]} */
  apply(name, options = {}) {
    const { workspaceRoot, allowedEgress = [], extraReadonlyPaths = [], extraReadwritePaths = [], ...others } = object(options);
    const [unknown] = Object.keys(others);
    if (unknown) throw invalid(`unknown option \`${unknown}\``);
    this.#applied = native(() => {
      const grants = {
        allowedEgress: allowedEgress.map(String),
        extraReadonlyPaths: extraReadonlyPaths.map(absolute),
        extraReadwritePaths: extraReadwritePaths.map(absolute),
      };
      return { ...grants, name: this.#profile.apply(name, absoluteIfGiven(workspaceRoot), grants.extraReadwritePaths) };
    });
    return this;
  }

  get name() {
    return this.#applied?.name ?? null;
  }

  /** @type {api.SandboxProfile["pathWouldBeWritable"]} */
  pathWouldBeWritable(path) {
    return native(() => this.#profile.pathWouldBeWritable(absolute(path)));
  }

  /** What a session is given. */
  toJSON() {
    return structuredClone(this.#applied);
  }
}

module.exports = { CircuitBreaker, InterjectionBuffer, SandboxProfile, compact, compactionIsDue, retryDisposition };
