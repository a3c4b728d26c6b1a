import { Semaphore } from "./semaphore.js";

/** Wraps `action` so that at most `count` calls are under way at once. */
export function limit(count, action) {
  const semaphore = new Semaphore(count);
  return async (...args) => {
    await semaphore.acquire();
    const result = await action(...args);
    semaphore.release();
    return result;
  };
}
