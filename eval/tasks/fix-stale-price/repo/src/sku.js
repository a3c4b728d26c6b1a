/** Product codes are typed by hand, so case and surrounding spaces do not count. */
export function canonical(sku) {
  return sku.trim().toUpperCase();
}
