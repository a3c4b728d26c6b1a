export class Cache {
  #entries = new Map();

  remember(key, compute) {
    if (!this.#entries.has(key)) this.#entries.set(key, compute());
    return this.#entries.get(key);
  }

  forget(key) {
    this.#entries.delete(key);
  }
}
