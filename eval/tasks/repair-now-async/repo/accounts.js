export class Accounts {
  #byName = new Map();

  async create(name) {
    if (this.#byName.has(name)) throw new Error(`${name} is taken`);
    const account = { id: this.#byName.size + 1, name };
    this.#byName.set(name, account);
    return account;
  }

  async find(name) {
    return this.#byName.get(name) ?? null;
  }
}
