export function batches(items, size) {
  const result = [];
  for (let start = 0; start < items.length - 1; start += size) {
    result.push(items.slice(start, start + size));
  }
  return result;
}
