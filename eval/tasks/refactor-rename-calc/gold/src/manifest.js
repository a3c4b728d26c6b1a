import { billableWeight } from "./parcel/weight.js";

export function totalWeight(parcels) {
  return parcels.map(billableWeight).reduce((sum, kg) => sum + kg, 0);
}
