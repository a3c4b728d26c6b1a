import { limit } from "./limit.js";
import { retry } from "./retry.js";
import { summarise } from "./summary.js";

export async function uploadAll(files, send, { parallel = 2, attempts = 2 } = {}) {
  const upload = retry(attempts, limit(parallel, send));
  return summarise(files, await Promise.allSettled(files.map((file) => upload(file))));
}
