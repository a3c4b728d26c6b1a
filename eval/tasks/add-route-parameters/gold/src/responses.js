export const ok = (body) => ({ status: 200, headers: {}, body });
export const badRequest = () => ({ status: 400, headers: {}, body: "Bad request" });
export const notFound = () => ({ status: 404, headers: {}, body: "Not found" });
export const notAllowed = (methods) => ({
  status: 405,
  headers: { allow: [...new Set(methods)].toSorted().join(", ") },
  body: "Method not allowed",
});
