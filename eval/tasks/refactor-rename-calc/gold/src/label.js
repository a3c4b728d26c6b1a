export async function label(parcel) {
  const { billableWeight } = await import("./parcel/index.js");
  return `${parcel.to} / ${billableWeight(parcel)} kg`;
}
