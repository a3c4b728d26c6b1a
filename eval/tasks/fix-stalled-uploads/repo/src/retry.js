/** Wraps `action` so that it is tried up to `attempts` times. */
export function retry(attempts, action) {
  return async (...args) => {
    for (let attempt = 1; ; attempt += 1) {
      try {
        return await action(...args);
      } catch (error) {
        if (attempt >= attempts) throw error;
      }
    }
  };
}
