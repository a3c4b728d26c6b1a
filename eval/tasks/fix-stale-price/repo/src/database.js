export class Database {
  reads = 0;
  #prices;

  constructor(prices) {
    this.#prices = new Map(Object.entries(prices));
  }

  price(sku) {
    this.reads += 1;
    if (!this.#prices.has(sku)) throw new Error(`unknown product ${sku}`);
    return this.#prices.get(sku);
  }

  setPrice(sku, cents) {
    this.#prices.set(sku, cents);
  }
}
