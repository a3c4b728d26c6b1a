/** The fuel surcharge on a price in cents. */
export function calc(cents) {
  return Math.round(cents * 0.08);
}
