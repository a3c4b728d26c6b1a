// A user's machine: Node and the package managers, no Rust or Python, and a registry on loopback.

import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";

import { World, repository } from "../support/index.js";

/** Starts verdaccio with no uplink, and gives its address. */
export async function startRegistry(t) {
  const world = new World(t);
  const config = {
    storage: world.path("storage"),
    self_path: world.path("config.yaml"),
    max_body_size: "300mb",
    uplinks: {},
    packages: { "**": { access: "$all", publish: "$all" } },
    web: { enable: false },
    log: { type: "stdout", level: "fatal" },
  };
  const server = fork(join(repository, "tests/npm/registry.js"), [JSON.stringify(config)], { env: world.env, execArgv: [] });
  t.after(() => server.kill("SIGKILL"));
  const died = once(server, "exit").then(() => Promise.reject(new Error("the registry has ended")));
  const [port] = await Promise.race([once(server, "message"), died]);
  return `http://127.0.0.1:${port}/`;
}

/** A folder of links to this machine's programs, less the toolchains that a user need not have. */
export function programsWithoutToolchains(t) {
  const folder = new World(t).path("bin");
  const programs = new Map(["pnpm", "yarn"].map((name) => [name, join(repository, "node_modules/.bin", name)]));
  for (const source of [dirname(process.execPath), "/usr/bin", "/bin"]) {
    const wanted = readdirSync(source).filter((name) => !/^(cargo|rust|python|tera-pilot)/.test(name) && !programs.has(name));
    for (const name of wanted) programs.set(name, join(source, name));
  }
  mkdirSync(folder);
  for (const [name, file] of programs) symlinkSync(file, join(folder, name));
  return folder;
}

export class Machine extends World {
  /** Its global packages go to a path with spaces. */
  constructor(t, registry, programs) {
    super(t);
    this.prefix = join(this.root, "global prefix");
    const pnpmHome = join(this.root, "pnpm home");
    mkdirSync(join(this.prefix, "lib"), { recursive: true });
    mkdirSync(join(this.root, "tmp"));
    Object.assign(this.env, {
      PATH: [join(this.prefix, "bin"), pnpmHome, programs].join(delimiter),
      PNPM_HOME: pnpmHome,
      TMPDIR: join(this.root, "tmp"),
      // As root, Yarn would otherwise keep its packages in /usr/local/share, whatever HOME says.
      FAKEROOTKEY: "1",
      YARN_REGISTRY: registry,
      YARN_DISABLE_SELF_UPDATE_CHECK: "true",
    });
    const settings = [`registry=${registry}`, `${registry.slice("http:".length)}:_authToken=fake`, `prefix=${this.prefix}`];
    this.write("../home/.npmrc", [...settings, "audit=false", "fund=false", "update-notifier=false", ""].join("\n"));
  }

  /** Runs a command line, which must succeed, and gives its output. */
  type(line, env) {
    return this.ok(["-ec", line], { program: "/bin/sh", env });
  }
}
