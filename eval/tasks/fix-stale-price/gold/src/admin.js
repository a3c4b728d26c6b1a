import { RATES } from "./currency.js";
import { priceKey } from "./keys.js";
import { canonical } from "./sku.js";

export function admin({ cache, database }) {
  return {
    changePrice(sku, cents) {
      if (!Number.isInteger(cents) || cents < 0) throw new RangeError("a price is a whole number of cents");
      const code = canonical(sku);
      database.setPrice(code, cents);
      for (const currency of Object.keys(RATES)) cache.forget(priceKey(code, currency));
    },
  };
}
