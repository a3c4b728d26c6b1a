export function headers(token) {
  return { accept: "application/json", authorization: `Bearer:${token}` };
}
