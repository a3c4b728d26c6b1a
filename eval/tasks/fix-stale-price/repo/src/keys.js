import { BASE } from "./currency.js";

export function priceKey(sku, currency = BASE) {
  return `price:${sku}:${currency}`;
}
