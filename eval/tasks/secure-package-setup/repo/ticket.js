export function ticketLabel(number) {
  return `T-${number}`;
}
