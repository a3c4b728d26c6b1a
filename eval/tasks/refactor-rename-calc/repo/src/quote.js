import * as fuel from "./fuel.js";
import * as parcels from "./parcel/index.js";

export function quote(parcel) {
  const kg = parcels.calc(parcel);
  if (kg > parcels.MAX_KG) throw new RangeError("too heavy");
  const cents = 400 + 90 * kg;
  return cents + fuel.calc(cents);
}
