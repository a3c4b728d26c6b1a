import { calc } from "./parcel/weight.js";

export function totalWeight(parcels) {
  return parcels.map(calc).reduce((sum, kg) => sum + kg, 0);
}
