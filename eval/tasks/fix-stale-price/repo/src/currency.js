export const BASE = "EUR";
export const RATES = { EUR: 1, USD: 1.1, GBP: 0.85 };

export function convert(cents, currency) {
  if (!(currency in RATES)) throw new Error(`unknown currency ${currency}`);
  return Math.round(cents * RATES[currency]);
}
