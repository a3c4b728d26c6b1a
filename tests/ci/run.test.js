// What `run` offers a CI job: a key from a secret, the patch, and the audit export.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { World, call, say, shell, startModel, until } from "../support/index.js";

const SEED = Buffer.alloc(32, "fake key ");
const key = (encoding = "hex") => ({ TERA_PILOT_AUDIT_KEY: SEED.toString(encoding) });

test("a key from a secret signs the export, is stored nowhere, and is kept from commands", async (t) => {
  const [world, verifier] = [new World(t), new World(t)];
  world.config({ sandbox: { keep_env: ["*"] } });
  const model = await startModel(t, [shell("env > seen; cat /proc/[0-9]*/environ >> seen; true")]);
  const exported = join(world.root, "audit.json");
  await world.ok(["run", "Go.", "--sandbox", "on", "--audit", exported, ...model.flags], { env: key() });
  assert.match(world.read("seen"), /PATH=/);
  assert.equal(world.sh(`grep -rlF -e ${SEED.toString("hex")} -e 'fake key' .. || true`), "");
  assert.ok(!existsSync(join(world.data, "audit_key")));

  const fingerprint = await verifier.ok(["audit", "pubkey", "--out", "ci.pub"], { env: key("base64") });
  assert.ok((await verifier.ok(["audit", "verify", exported, "--pubkey", "ci.pub"])).includes(fingerprint.match(/[0-9a-f]{64}/)[0]));
  await verifier.ok(["audit", "pubkey", "--out", "own.pub"]);
  assert.equal((await verifier.run(["audit", "verify", exported, "--pubkey", "own.pub"])).code, 1);
  await verifier.ok(["audit", "verify", exported], { env: key() });

  const clash = await verifier.run(["audit", "pubkey", "--out", "ci.pub"]);
  assert.equal(clash.code, 3);
  await verifier.ok(["audit", "verify", exported, "--pubkey", "ci.pub"]);
});

test("a bad key stops the run before the model is asked, and is not shown", async (t) => {
  const [world, model] = [new World(t), await startModel(t)];
  const env = { TERA_PILOT_AUDIT_KEY: SEED.toString("hex").slice(2) };
  const { code, stderr } = await world.run(["run", "Go.", "--report", "r.json", "--audit", "a.json", ...model.flags], { env });
  assert.deepEqual([code, model.requests.length, JSON.parse(world.read("r.json")).status, world.exists("a.json")], [3, 0, "error", false]);
  assert.match(stderr, /TERA_PILOT_AUDIT_KEY must be 32 bytes/);
  assert.ok(!stderr.includes(env.TERA_PILOT_AUDIT_KEY));
});

/** Lets a command change a repository, and checks that the patch makes the same tree of a clone. */
async function patched(t, setUp, command) {
  const world = new World(t, { ".gitignore": "*.log\nbuild/\n" });
  world.sh(setUp);
  world.gitInit();
  const model = await startModel(t, [shell(command)]);
  const { code, stderr } = await world.run(["run", "Go.", "--patch", "../changes.patch", "--autonomy", "never_ask", ...model.flags]);
  assert.equal(code, 0, stderr);
  assert.match(model.results()[0], /exit code 0/);
  const tree = world.sh("git add -A; git write-tree");
  assert.notEqual(tree, world.sh("git rev-parse HEAD^{tree}"));
  assert.equal(world.sh("git clone -q . ../clone; cd ../clone; git apply --index --whitespace=nowarn ../changes.patch; git write-tree"), tree);
  assert.doesNotMatch(stderr, /not whole/);
}

for (const [name, setUp, command] of [
  ["hunks near and far apart", "seq 100 > a", "sed -i -e 1d -e 's/^8$/x/;s/^15$/y/;s/^23$/z/;$a end' a"],
  ["line endings and bare last lines", "printf 'a\\r\\nb\\rc\\r\\nd' > a; printf x > b", "printf 'a\\r\\nB\\rc\\r\\nd' > a; echo >> b"],
  ["binary files", "printf '\\0\\377\\n\\1' > a", "printf '\\0\\376\\n\\1' > a; head -c 5000 /bin/sh > b"],
  ["empty, deleted and emptied files", "touch a; echo x > b; echo y > c", "rm a b; : > c; mkdir -p d/e; touch d/e/f"],
  ["modes and links", "echo x > a; echo y > b; ln -s a c; echo z > e", "chmod +x a; ln -sf a b; ln -sf e c; ln -s nowhere d; chmod 600 e"],
  ["a file that becomes a folder", "echo x > a; mkdir b; echo y > b/c", "rm a b/c; rmdir b; mkdir a; echo x > a/c; echo y > b"],
  ["awkward names", "echo x > 'a b'", `echo y > 'a b'; echo 1 > 'q"\\'; touch 'é t'; echo 2 > "$(printf 'n\\nl\\377')"`],
  ["tracked files that git would ignore, and no others", "git init -qb main; echo x > a.log; git add -f a.log", "echo y > a.log; echo z > b.log; mkdir build; echo o > build/o"],
]) {
  test(`the patch holds ${name}`, (t) => patched(t, setUp, command));
}

test("a secret file stays out of the patch, with a warning", async (t) => {
  const world = new World(t);
  const model = await startModel(t, [shell("echo TOKEN=fake-secret-value > .env; cp .env copy; echo x > a")]);
  const { stderr } = await world.run(["run", "Go.", "--patch", "p", ...model.flags]);
  assert.match(stderr, /patch is not whole: \.env changed, and is secret/);
  assert.deepEqual(world.read("p").match(/^diff .*/gm), ["diff --git a/a b/a"]);
});

test("the patch is of this run alone, and follows no link that a command planted", async (t) => {
  const world = new World(t, { "../home/target": "kept" });
  const model = await startModel(t, [shell("ln -s ../home/target p; ln -s ../home/target e"), say("Done.")]);
  await world.ok(["run", "Go.", "--patch", "p", "--audit", "e", ...model.flags]);
  assert.equal(world.read("../home/target"), "kept");
  await world.ok(["run", "Again.", "--continue", "--patch", "p", ...model.flags]);
  assert.equal(world.read("p"), "");
});

test("a run that is stopped still leaves its report, patch and export", async (t) => {
  const world = new World(t);
  const model = await startModel(t, [call("write_file", { path: "a", content: "x\n" }), shell("touch began; sleep 600")]);
  const run = world.start(["run", "Go.", "--report", "../r", "--patch", "../p", "--audit", "../e", ...model.flags]);
  await until("it runs", () => world.exists("began"));
  run.kill("SIGTERM");
  assert.equal((await run.ended).code, 143);
  assert.equal(JSON.parse(world.read("../r")).metadata.stop_reason, "cancelled");
  assert.match(readFileSync(world.path("../p"), "utf8"), /^\+x$/m);
  await world.ok(["audit", "verify", "../e", "--project", "."]);
});
