/** Holds up to `capacity` entries and evicts the least recently used. */
export class LruCache {
  // A Map keeps insertion order, so its first key is the least recently used.
  #entries = new Map();
  #capacity;
  #ttl;
  #now;

  constructor(capacity, { ttl = Infinity, now = Date.now } = {}) {
    this.#capacity = capacity;
    this.#ttl = ttl;
    this.#now = now;
  }

  get size() {
    for (const key of this.#entries.keys()) if (!this.has(key)) this.#entries.delete(key);
    return this.#entries.size;
  }

  has(key) {
    return this.#entries.has(key) && this.#now() < this.#entries.get(key).expires;
  }

  get(key) {
    if (!this.has(key)) return undefined;
    const entry = this.#entries.get(key);
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    return entry.value;
  }

  set(key, value) {
    this.#entries.delete(key);
    this.#entries.set(key, { value, expires: this.#now() + this.#ttl });
    if (this.size > this.#capacity) this.#entries.delete(this.#entries.keys().next().value);
  }
}
