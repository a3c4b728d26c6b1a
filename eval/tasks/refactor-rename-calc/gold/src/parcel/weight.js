const CUBIC_CM_PER_KG = 5000;

/** Carriers charge for the real weight or the volume, whichever is more. */
export function billableWeight({ kg, cm: [length, width, height] }) {
  return Math.ceil(Math.max(kg, (length * width * height) / CUBIC_CM_PER_KG));
}
