export { calc } from "./weight.js";
export const MAX_KG = 30;
