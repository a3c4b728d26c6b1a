const LEVELS = ["debug", "info", "warn", "error"];
const { LOG_LEVEL = "warn" } = process.env;

export function log(level, message) {
  if (LEVELS.indexOf(level) >= LEVELS.indexOf(LOG_LEVEL)) console.error(`${level}: ${message}`);
}
