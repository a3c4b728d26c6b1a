// The package's interface, for `require` and `import` alike. Its types are in index.d.cts.
"use strict";

const { CancelToken } = require("./cancel.cjs");
const { doctor, exportAudit, undo, verifyAudit } = require("./commands.cjs");
const { TeraPilotError } = require("./native.cjs");
const { CircuitBreaker, InterjectionBuffer, SandboxProfile, compact, compactionIsDue, retryDisposition } = require("./parts.cjs");
const { Session, run } = require("./session.cjs");

const version = require("../package.json").version;

// Plain names alone, which Node finds without running this file: that makes them named imports.
module.exports = {
  CancelToken,
  CircuitBreaker,
  InterjectionBuffer,
  SandboxProfile,
  Session,
  TeraPilotError,
  compact,
  compactionIsDue,
  doctor,
  exportAudit,
  retryDisposition,
  run,
  undo,
  verifyAudit,
  version,
};
