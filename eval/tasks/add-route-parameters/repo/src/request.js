export function parseRequest(method, target) {
  const mark = target.includes("?") ? target.indexOf("?") : target.length;
  return {
    method: method.toUpperCase(),
    path: target.slice(0, mark),
    query: Object.fromEntries(new URLSearchParams(target.slice(mark))),
  };
}
