import { BASE, convert } from "./currency.js";
import { priceKey } from "./keys.js";
import { canonical } from "./sku.js";

export function storefront({ cache, database }) {
  return {
    price(sku, currency = BASE) {
      const code = canonical(sku);
      return cache.remember(priceKey(code, currency), () => convert(database.price(code), currency));
    },
  };
}
