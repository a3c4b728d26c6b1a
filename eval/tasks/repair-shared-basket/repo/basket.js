export class Basket {
  #lines = new Map();
  #percentOff = 0;

  add(name, cents, quantity = 1) {
    const before = this.#lines.get(name)?.quantity ?? 0;
    this.#lines.set(name, { cents, quantity: before + quantity });
  }

  remove(name) {
    this.#lines.delete(name);
  }

  discount(percent) {
    this.#percentOff = percent;
  }

  get total() {
    const sum = [...this.#lines.values()].reduce((cents, line) => cents + line.cents * line.quantity, 0);
    return Math.round((sum * (100 - this.#percentOff)) / 100);
  }
}
