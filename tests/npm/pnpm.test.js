// pnpm adds a package in the sandbox, to a store that the user has or has not made.

import assert from "node:assert/strict";
import { delimiter, join } from "node:path";
import { test } from "node:test";

import { World, repository, shell, startModel } from "../support/index.js";

for (const installed of [true, false]) {
  test(`pnpm adds a package ${installed ? "to a project that the user installed" : "with no store yet"}`, { skip: process.platform !== "linux" }, async (t) => {
    const world = new World(t, { "package.json": "{}", ".npmrc": "update-notifier=false\noffline=true\n" });
    world.env.PATH = join(repository, "node_modules/.bin") + delimiter + world.env.PATH;
    for (const name of ["old", "new"]) {
      world.write("../package/package.json", JSON.stringify({ name, version: "1.0.0" }));
      world.write("../package/index.js", `module.exports = "${name}"`);
      world.sh(`tar czf ${name}.tgz -C .. package`);
    }
    if (installed) world.sh("pnpm add ./old.tgz");
    const ownFiles = () => world.sh("cd; find . -name .tera_pilot -prune -o -type f -print | sort");
    const before = ownFiles();

    const model = await startModel(t, [shell("pnpm add ./new.tgz")]);
    const { stderr } = await world.run(["run", "Add it.", ...model.flags]);
    assert.ok(world.exists("node_modules/new"), stderr);
    assert.equal(world.sh(`node -p 'require("new")'`), "new\n");
    assert.equal(ownFiles(), before);
    world.sh("pnpm add ./old.tgz");
  });
}
