const MAX_FAILURES = 3;
const LOCK_MINUTES = 15;

export function createLogin(verify, now) {
  const records = new Map();

  function recordFor(key) {
    const record = records.get(key);
    const lockEnded = record?.lockedUntil !== undefined && now() >= record.lockedUntil;
    return record && !lockEnded ? record : { failures: 0 };
  }

  return async function login(name, password) {
    const key = name.toLowerCase();
    const record = recordFor(key);
    if (record.lockedUntil !== undefined) return "locked";

    if (verify(name, password)) {
      records.delete(key);
      return "ok";
    }

    record.failures += 1;
    if (record.failures >= MAX_FAILURES) {
      record.lockedUntil = now() + LOCK_MINUTES * 1000;
    }
    records.set(name, record);
    return "denied";
  };
}
