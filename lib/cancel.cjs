// The engine's cancel token, and one way to listen to it or to an AbortSignal.
"use strict";

const { TeraPilotError, invalid, native } = require("./native.cjs");

/**
 * A token knows nothing of its descendants' wrappers, so each cancel has every listener look.
 * @type {Set<() => void>}
 */
const listeners = new Set();

class CancelToken {
  #token = native((addon) => new addon.CancelToken());

  cancel(reason = "") {
    native(() => this.#token.cancel(reason));
    for (const look of listeners) look();
  }

  get isCancelled() {
    return this.reason !== null;
  }

  /** @returns {string | null} */
  get reason() {
    return native(() => this.#token.reason());
  }

  child() {
    const child = new CancelToken();
    child.#token = native(() => this.#token.child());
    return child;
  }
}

/**
 * Calls `stop` once when the signal fires, and at once if it has.
 * @param {import("./index.cjs").Signal | undefined} signal
 * @param {(error: InstanceType<typeof TeraPilotError>) => void} stop
 * @returns {() => void} ends the listening
 */
function onAbort(signal, stop) {
  if (signal === undefined) return () => {};
  const isToken = signal instanceof CancelToken;
  if (!isToken && !(signal instanceof AbortSignal)) throw invalid("signal: expected an AbortSignal or a CancelToken");
  const end = () => (isToken ? listeners.delete(look) : signal.removeEventListener("abort", look));
  const look = () => {
    if (!(isToken ? signal.isCancelled : signal.aborted)) return;
    end();
    stop(new TeraPilotError("ABORT_ERR", "the operation was aborted", { cause: signal.reason }));
  };
  if (isToken) listeners.add(look);
  else signal.addEventListener("abort", look);
  look();
  return end;
}

module.exports = { CancelToken, onAbort };
