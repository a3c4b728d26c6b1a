import { parseRequest } from "./request.js";
import { notAllowed, notFound, ok } from "./responses.js";
import { RouteTable } from "./table.js";

export function createApp() {
  const table = new RouteTable();
  return {
    get: (path, handler) => table.add("GET", path, handler),
    post: (path, handler) => table.add("POST", path, handler),
    handle(method, target) {
      const request = parseRequest(method, target);
      const routes = table.matching(request.path);
      if (routes.length === 0) return notFound();
      const route = routes.find((candidate) => candidate.method === request.method);
      if (!route) return notAllowed(routes.map((candidate) => candidate.method));
      return ok(route.handler(request));
    },
  };
}
