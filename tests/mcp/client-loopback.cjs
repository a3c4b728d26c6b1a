// Preloaded into servers that would listen on every interface, to keep them on loopback. It prints
// the port, so that one can be left to the system.

const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (typeof port === "object") return listen.call(this, port, ...rest);
  this.once("listening", () => console.error(`loopback port ${this.address().port}`));
  // With a host name the bind would wait for a look-up, and callers read the port at once.
  const handle = require("node:net")._createServerHandle("127.0.0.1", Number(port), 4);
  return listen.call(this, handle, ...rest.filter((it) => typeof it === "function"));
};
