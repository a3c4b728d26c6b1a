import { priceKey } from "./keys.js";
import { canonical } from "./sku.js";

export function admin({ cache, database }) {
  return {
    changePrice(sku, cents) {
      if (!Number.isInteger(cents) || cents < 0) throw new RangeError("a price is a whole number of cents");
      database.setPrice(canonical(sku), cents);
      cache.forget(priceKey(sku));
    },
  };
}
