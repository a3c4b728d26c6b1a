export class RouteTable {
  #routes = [];

  add(method, path, handler) {
    this.#routes.push({ method, path, handler });
  }

  /** Returns the routes for `path`, whatever their method. */
  matching(path) {
    return this.#routes.filter((route) => route.path === path);
  }
}
