/** Returns the undecoded [name, value] pairs, or null if `path` does not match. */
function capture(pattern, path) {
  const wanted = pattern.split("/");
  const given = path.split("/");
  if (wanted.length !== given.length) return null;
  const pairs = [];
  for (const [index, segment] of wanted.entries()) {
    if (segment.startsWith(":")) {
      if (given[index] === "") return null;
      pairs.push([segment.slice(1), given[index]]);
    } else if (segment !== given[index]) return null;
  }
  return pairs;
}

export class RouteTable {
  #routes = [];

  add(method, path, handler) {
    this.#routes.push({ method, path, handler });
  }

  /** Returns the routes for `path`, whatever their method. */
  matching(path) {
    return this.#routes
      .map((route) => ({ ...route, pairs: capture(route.path, path) }))
      .filter((route) => route.pairs)
      .toSorted((a, b) => a.pairs.length - b.pairs.length);
  }
}
