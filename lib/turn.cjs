// One command under way: a promise of its result, and an async iterator of its events.
"use strict";

const { TeraPilotError, invalid } = require("./native.cjs");

/** @typedef {import("./protocol.cjs").Event} Event */
/**
 * What the work of a turn is given.
 * @typedef {object} Line
 * @property {(event: Event) => void} emit
 * @property {AbortSignal} stopped its reason is the error that the turn ends with
 * @property {(error: Error) => void} stop
 */

/** Live output has no bound, so it is dropped while this many events are unread. */
const MAX_BACKLOG_FOR_OUTPUT = 1024;

/** @template T */
class Turn {
  /** @type {Event[]} */
  #unread = [];
  #wake = () => {};
  #stop = new AbortController();
  #ended = false;
  #iterated = false;
  #result;

  /** @param {(line: Line) => Promise<T>} work it starts at once, whether or not events are read */
  constructor(work) {
    const emit = (/** @type {Event} */ event) => {
      if (event.type !== "tool_output" || this.#unread.length < MAX_BACKLOG_FOR_OUTPUT) this.#unread.push(event);
      this.#wake();
    };
    const end = () => {
      this.#ended = true;
      this.#wake();
    };
    this.#result = work({ emit, stopped: this.#stop.signal, stop: (error) => this.#stop.abort(error) });
    // This also keeps a failure that is awaited late, or only iterated, from ending the process.
    this.#result.then(end, end);
  }

  /** @type {Promise<T>["then"]} */
  // oxlint-disable-next-line no-thenable -- `await run(...)` is meant to give the report
  then(fulfilled, rejected) {
    return this.#result.then(fulfilled, rejected);
  }

  /** @type {Promise<T>["catch"]} */
  catch(rejected) {
    return this.#result.catch(rejected);
  }

  /** @type {Promise<T>["finally"]} */
  finally(settled) {
    return this.#result.finally(settled);
  }

  get [Symbol.toStringTag]() {
    return "Turn";
  }

  async *[Symbol.asyncIterator]() {
    if (this.#iterated) throw invalid("a turn's events can be read only once");
    this.#iterated = true;
    try {
      while (this.#unread.length > 0 || !this.#ended) {
        if (this.#unread.length > 0) yield* this.#unread.splice(0);
        else await new Promise((resolve) => (this.#wake = () => resolve(undefined)));
      }
      await this.#result;
    } finally {
      // A loop that is left early must not leave an agent at work with nobody watching.
      this.#stop.abort(new TeraPilotError("ABORT_ERR", "the loop over the events was left"));
      await this.#result.catch(() => {});
    }
  }
}

module.exports = { Turn };
