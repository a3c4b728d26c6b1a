import { admin } from "./admin.js";
import { Cache } from "./cache.js";
import { Database } from "./database.js";
import { storefront } from "./storefront.js";

export function createApp(prices) {
  const services = { cache: new Cache(), database: new Database(prices) };
  return { shop: storefront(services), admin: admin(services), database: services.database };
}
