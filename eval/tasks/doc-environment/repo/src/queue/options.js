import { numberSetting, setting } from "../env.js";
import { MAX_ATTEMPTS } from "../limits.js";

// RELAY_QUEUE_URL is no longer read: the queue lives on disk.
export function queueOptions() {
  return {
    folder: setting("SPOOL_DIR"),
    attempts: numberSetting("ATTEMPTS", MAX_ATTEMPTS),
    retryAfterMs: numberSetting("RETRY_DELAY", 30) * 1000,
  };
}
