export async function label(parcel) {
  const { calc } = await import("./parcel/index.js");
  return `${parcel.to} / ${calc(parcel)} kg`;
}
