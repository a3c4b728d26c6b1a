import { httpOptions } from "./http/options.js";
import { log } from "./log.js";
import { queueOptions } from "./queue/options.js";

export function configure() {
  const options = { http: httpOptions(), queue: queueOptions() };
  log("info", `spooling to ${options.queue.folder}`);
  return options;
}
