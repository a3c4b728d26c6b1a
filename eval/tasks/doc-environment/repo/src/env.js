const PREFIX = "RELAY_";

export function setting(name, fallback) {
  const value = process.env[PREFIX + name] ?? fallback;
  if (value === undefined) throw new Error(`${PREFIX}${name} is not set`);
  return value;
}

export function numberSetting(name, fallback) {
  return Number(setting(name, fallback));
}
