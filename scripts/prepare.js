// npm runs this when it installs from a git URL, where there is no platform package, so it builds.
// npm also runs it for `npm ci` and `npm install` in a checkout, and then it must do nothing.

import { existsSync, realpathSync } from "node:fs";

import { buildLocal } from "./build.js";
import { main, root } from "./checkout.js";

main(import.meta.url, () => {
  const project = process.env.npm_config_local_prefix;
  const isForAnotherProject = project && !(existsSync(project) && realpathSync(project) === root);
  if (isForAnotherProject) buildLocal();
});
