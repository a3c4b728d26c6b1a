export { billableWeight } from "./weight.js";
export const MAX_KG = 30;
