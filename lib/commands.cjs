// The commands that need no session.
"use strict";

const { absolute, absoluteIfGiven, encode, environment, native, object } = require("./native.cjs");

/** @import * as api from "./index.cjs" */

/**
 * @param {string} name the addon's function
 * @param {NodeJS.ProcessEnv | undefined} env
 * @param {object} request
 */
const call = async (name, env, request) => JSON.parse(await native((addon) => addon[name](environment(env), encode(request))));

/** @type {typeof api.doctor} */
async function doctor(options = {}) {
  const { project = ".", env } = object(options);
  return JSON.parse(await native((addon, helper) => addon.doctor(environment(env), absolute(project), helper)));
}

/** @type {typeof api.exportAudit} */
async function exportAudit(options = {}) {
  const { project = ".", out, env, ...rest } = object(options);
  return call("exportAudit", env, { ...rest, project: absolute(project), out: absoluteIfGiven(out) });
}

/** @type {typeof api.verifyAudit} */
async function verifyAudit(file, options = {}) {
  const { project, pubkey, env, ...rest } = object(options);
  return call("verifyAudit", env, { ...rest, file: absolute(file), project: absoluteIfGiven(project), pubkey: absoluteIfGiven(pubkey) });
}

/** @type {typeof api.undo} */
async function undo(options = {}) {
  const { project = ".", env, ...rest } = object(options);
  return call("undo", env, { ...rest, project: absolute(project) });
}

module.exports = { doctor, exportAudit, undo, verifyAudit };
