import { zeroFill } from "./vendor/zero-fill/index.js";

export function ticketLabel(number) {
  return `T-${zeroFill(number, 5)}`;
}
