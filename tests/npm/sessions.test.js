// The addon's sessions and commands, against the real engine and sandbox.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { join } from "node:path";
import { test } from "node:test";

import { CancelToken, SandboxProfile, Session, doctor, exportAudit, run, undo, verifyAudit } from "tera-pilot";

import { call, hold, say, shell, until } from "../support/index.js";
import { assertHas, placeServers, scene } from "./fixtures.js";

const write = (path) => call("write_file", { path, content: "new\n" });

async function open(t, options) {
  const session = await Session.open(options);
  t.after(() => session.close());
  return session;
}

test("a run streams its events, verifies the work and gives the report", async (t) => {
  const { world, options } = await scene(t, [write("a.txt"), say(["All ", "done."])]);
  const turn = run("Make a.txt.", { ...options, test: "test -f a.txt" });
  const events = [];
  for await (const event of turn) events.push(event);
  const report = await turn;
  assert.deepEqual([report.status, report.verification.status, world.read("a.txt")], ["success", "passed", "new\n"]);
  assert.equal(events.map((event) => (event.type === "text" ? event.delta : "")).join(""), "All done.");
  assert.deepEqual(events.at(-1), { type: "done", report });
  assertHas(JSON.stringify(await world.audit()), "write_file");
});

test("commands are confined, and get no key", async (t) => {
  const { world, model, options } = await scene(t, [shell("echo x > ../outside; echo in > inside; echo key=$OPENAI_API_KEY.")]);
  const report = await run("Go.", { ...options, env: { ...options.env, OPENAI_API_KEY: "sk-fake" } });
  assert.notEqual(report.metadata.sandbox, "none");
  assert.deepEqual([world.exists("inside"), world.exists("../outside")], [true, false]);
  assertHas(model.results()[0], "key=.");
});

const APPROVERS = {
  "true approves": [async () => true, true],
  "an answer approves": [() => ({ answer: "yes", scope: "session" }), true],
  "false refuses": [() => false, false],
  "no callback refuses": [undefined, false],
  "a throw stops the turn": [() => Promise.reject(new Error("broken")), false, "ERR_CALLBACK"],
  "a truthy value is no yes": [() => "no", false, "ERR_CALLBACK"],
  "an unknown answer is no yes": [() => ({ answer: "maybe" }), false, "ERR_CALLBACK"],
};
for (const [name, [onApproval, written, code]] of Object.entries(APPROVERS)) {
  test(`approvals: ${name}`, async (t) => {
    const { world, options } = await scene(t, [write("a.txt")]);
    const outcome = await run("Go.", { ...options, autonomy: "always_ask", onApproval }).catch((error) => error);
    assert.deepEqual([world.exists("a.txt"), outcome.code], [written, code]);
  });
}

test("the callback sees the request, and the model sees the reason for a no", async (t) => {
  const { model, options } = await scene(t, [write("a.txt")]);
  const onApproval = ({ tool, summary }) => ({ answer: "no", reason: `not ${tool} on ${summary}` });
  await run("Go.", { ...options, autonomy: "always_ask", onApproval });
  assertHas(model.results()[0], "not write_file on", "a.txt");
});

test("an AbortSignal, a CancelToken's parent and a break each stop the request", async (t) => {
  const [controller, parent] = [new AbortController(), new CancelToken()];
  const ways = [[controller.signal, () => controller.abort()], [parent.child(), () => parent.cancel()], []];
  for (const [signal, stop] of ways) {
    const pause = hold();
    const { options } = await scene(t, [say(["Thinking.\n", pause])]);
    const turn = run("Go.", { ...options, signal });
    if (stop) await pause.reached.then(stop);
    else for await (const event of turn) if (event.type === "text") break;
    const error = await turn.catch((thrown) => thrown);
    assert.deepEqual([error.name, error.code, error.report.metadata.stop_reason], ["AbortError", "ABORT_ERR", "cancelled"]);
    await pause.dropped;
  }
  assert.deepEqual(getEventListeners(controller.signal, "abort"), []);
});

test("an abort closes an open question, and one that came first starts nothing", async (t) => {
  const { world, model, options } = await scene(t, [write("a.txt")]);
  await assert.rejects(run("Go.", { ...options, signal: AbortSignal.abort() }), { code: "ABORT_ERR" });
  assert.equal(model.requests.length, 0);

  const stop = new AbortController();
  const onApproval = (_, { signal }) => new Promise((resolve) => (signal.addEventListener("abort", () => resolve(true)), stop.abort()));
  await assert.rejects(run("Go.", { ...options, autonomy: "always_ask", onApproval, signal: stop.signal }), { code: "ABORT_ERR" });
  assert.equal(world.exists("a.txt"), false);
});

test("a session takes its commands in order, and an abort withdraws only its own", async (t) => {
  const pause = hold();
  const { world, model, options } = await scene(t, [{ ...write("a.txt"), hold: pause }, say("First."), say("Second.")]);
  const [session, stop] = [await open(t, options), new AbortController()];
  const [first, withdrawn] = [session.prompt("One."), session.prompt("Never.", { signal: stop.signal })];
  const [diff, second] = [session.send({ type: "diff" }), session.prompt("Two.")];
  await pause.reached;
  stop.abort();
  await assert.rejects(withdrawn, { code: "ABORT_ERR" });
  session.interject("Use tabs.");
  pause.release();
  assert.deepEqual([(await first).final_output, (await second).final_output], ["First.", "Second."]);
  assertHas((await diff).diff, "+new");
  const said = model.requests.at(-1).texts("user").join();
  assertHas(said, "One.", "Use tabs.", "Two.");
  assert.ok(!said.includes("Never."));

  assert.equal((await session.send({ type: "undo" })).type, "restored");
  assert.equal(world.exists("a.txt"), false);
  await assert.rejects(session.send({ type: "undo" }), { code: "ERR_COMMAND", message: /nothing to undo/ });
});

test("a cancel straight after a prompt stops it, and not the next", async (t) => {
  const { options } = await scene(t, (request) => say("Done.", { hold: request.texts("user").join().includes("Three.") ? undefined : hold() }));
  const session = await open(t, options);
  const turns = [session.prompt("One."), session.prompt("Two.")];
  session.cancel();
  turns.push(session.prompt("Three."));
  assert.deepEqual((await Promise.all(turns)).map((report) => report.metadata.stop_reason), ["cancelled", "cancelled", "finished"]);
});

test("closing ends the running turn, and the session can be resumed", async (t) => {
  const pause = hold();
  const { model, options } = await scene(t, [say("Noted."), say("", { hold: pause })]);
  const session = await open(t, options);
  await session.prompt("Remember plums.");
  const turn = session.prompt("Wait.");
  await pause.reached;
  await session.close();
  await assert.rejects(turn, { code: "ERR_CLOSED" });
  assert.throws(() => session.interject("Late."), { code: "ERR_CLOSED" });
  await run("Again.", { ...options, resume: session.id });
  assertHas(model.requests.at(-1).texts("user").join(), "plums");
});

test("live output that nobody reads is bounded, and the other events are kept", async (t) => {
  const { options } = await scene(t);
  const turn = (await open(t, options)).send({ type: "shell", command: "seq 300000" });
  await turn;
  const types = [];
  for await (const { type } of turn) types.push(type);
  assert.ok(types.length < 1100 && types.includes("tool_output") && types.includes("tool_finished"));
});

test("a read-only profile stops commands and file tools, whatever the config says", async (t) => {
  const { world, options } = await scene(t, [write("a.txt"), shell("echo x > b.txt")]);
  world.config({ agent_os_sandbox: "off", agent_autonomy: "never_ask" });
  const session = await open(t, { ...options, profile: "read-only" });
  assert.throws(() => session.configure({ mode: "work" }), { code: "ERR_PROFILE_APPLIED" });
  await session.prompt("Go.");
  await session.send({ type: "shell", command: "echo x > c.txt" });
  assert.equal(world.sh("ls"), "");
});

test("a profile's extra paths reach the sandbox", async (t) => {
  const script = "echo x > ../extra/a; echo x > ../other/a; echo x > frozen/a; echo x > a";
  const { world, options } = await scene(t, [shell(script)]);
  world.sh("mkdir ../extra ../other frozen");
  const paths = { extraReadwritePaths: [join(world.root, "extra")], extraReadonlyPaths: [world.path("frozen")] };
  await run("Go.", { ...options, profile: new SandboxProfile().apply("workspace", paths) });
  assert.deepEqual(["../extra/a", "../other/a", "frozen/a", "a"].map((path) => world.exists(path)), [true, false, false, true]);
});

test("a run can be proved and undone, and a changed export is found out", async (t) => {
  const { world, options } = await scene(t, [shell("echo changed > a.txt")], { "a.txt": "old\n" });
  await assert.rejects(undo(options), { code: "ERR_NOTHING_TO_UNDO" });
  await assert.rejects(exportAudit(options), { code: "ERR_AUDIT" });
  const { metadata } = await run("Go.", options);
  const { path, sessions } = await exportAudit({ ...options, out: world.path("../export.json") });
  assert.equal(sessions[0].session, metadata.session);
  await world.ok(["audit", "verify", path]);
  assert.equal((await verifyAudit(path, options)).ok, true);

  assert.equal((await undo({ ...options, dryRun: true })).changes[0].path, "a.txt");
  assert.equal(world.read("a.txt"), "changed\n");
  await undo(options);
  assert.equal(world.read("a.txt"), "old\n");
  const drifted = await verifyAudit(path, options);
  assert.deepEqual([drifted.ok, drifted.files.differing[0].path], [false, "a.txt"]);

  world.write(path, world.read(path).replace("echo changed", "echo chanced"));
  const broken = await verifyAudit(path, { env: options.env });
  assert.deepEqual([broken.ok, typeof broken.first_bad_record], [false, "number"]);
});

test("the doctor gives the checks of the command line", async (t) => {
  const { world, model, options } = await scene(t);
  placeServers(world, model);
  const statuses = ({ checks }) => checks.map(({ name, status }) => `${name}: ${status}`);
  const found = statuses(await doctor(options));
  assert.deepEqual(found, statuses(JSON.parse(await world.ok(["doctor", "--json"], { env: model.env }))));
  assertHas(found.join(), "native: ok", "sandbox: ok");
});

test("bad input is an error with a code, and starts nothing", async (t) => {
  const { world, model, options } = await scene(t);
  const cases = [
    [{ autonomy: "sometimes" }, /autonomy.*always_ask/],
    [{ autonmy: "never_ask" }, /unknown field `autonmy`/],
    [{ maxIterations: 0 }, /maxIterations/],
    [{ maxCostUsd: NaN }, /maxCostUsd cannot be NaN/],
    [{ timeoutMs: -1 }, /timeoutMs/],
    [{ allowHosts: ["not a host"] }, /not a host/],
    [{ profile: "loose" }, /not a sandbox profile/],
    [{ profile: new SandboxProfile() }, /none has been applied/],
    [{ profile: "strict", sandbox: "off" }, /either/],
    [{ test: " " }, /expected a command/],
    [{ signal: {} }, /AbortSignal/],
    [{ onApproval: true }, /function/],
    [{ project: 7 }, /path/],
    [{ project: world.path("missing") }, /missing/, "ERR_SESSION"],
    [{ resume: "nosuch" }, /nosuch/, "ERR_SESSION"],
  ];
  for (const [wrong, message, code = "ERR_INVALID_ARGUMENT"] of cases) {
    await assert.rejects(run("Go.", { ...options, ...wrong }), { name: "TeraPilotError", code, message });
  }
  const session = await open(t, options);
  const turns = [run(" ", options), run("Go.", null), session.send({ type: "cancel" }), session.send({ type: "rewind" }), session.send()];
  for (const turn of turns) await assert.rejects(turn, { code: "ERR_INVALID_ARGUMENT" });
  await assert.rejects(undo({ ...options, project: world.path("missing") }), { code: "ERR_PROJECT" });
  world.write(join(world.data, "config.json"), "{ broken");
  await assert.rejects(undo(options), { code: "ERR_CONFIG" });
  assert.equal(model.requests.length, 0);
});

test("sessions run side by side, each with its own environment", async (t) => {
  const pause = hold();
  const [slow, quick] = [await scene(t, [say("Slow.", { hold: pause })]), await scene(t, [say("Quick.")])];
  const waiting = run("Half a pair: \ud83d", slow.options);
  await until("the first has asked", () => slow.model.requests.length);
  assert.equal((await run("Go.", quick.options)).final_output, "Quick.");
  pause.release();
  assert.equal((await waiting).final_output, "Slow.");
  assert.ok((await waiting).audit_ref.startsWith(slow.world.data));
});
