import { numberSetting } from "../env.js";
import { KIB } from "../limits.js";

export function httpOptions() {
  return {
    // The platform sets this one, so it has no prefix.
    port: Number(process.env.PORT ?? 8080),
    maxBodyBytes: numberSetting("MAX_BODY", 64 * KIB),
  };
}
