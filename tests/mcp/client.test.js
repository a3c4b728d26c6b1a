// Our MCP client against the reference server, over both transports.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { World, call, repository, startModel, until } from "../support/index.js";

const server = join(repository, "node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const loopback = join(repository, "tests/mcp/client-loopback.cjs");

/** Each returns the entry for `mcp.json`. */
const transports = {
  stdio: async () => ({ command: process.execPath, args: [server, "stdio"] }),
  async http(world) {
    const args = ["--require", loopback, server, "streamableHttp"];
    const child = world.start(args, { program: process.execPath, env: { PORT: "0" } });
    const [, port] = await until("the server listens", () => /loopback port (\d+)/.exec(child.err));
    return { type: "http", url: `http://127.0.0.1:${port}/mcp` };
  },
};

/** A tool, its arguments, and what the model must get. */
const calls = [
  ["echo", { message: "héllo\n文" }, /^Echo: héllo\n文$/],
  ["get_sum", { a: 2, b: "40" }, /is 42/],
  ["get_structured_content", { location: "Chicago" }, /"temperature":/],
  ["get_tiny_image", {}, /\[an image, attached\]/],
  ["get_resource_links", { count: 2 }, /\[link: .* demo:\/\/resource/],
  ["get_resource_reference", { resourceType: "Text" }, /\[demo:\/\/resource\S*\]\nResource 1/],
  ["trigger_long_running_operation", { duration: 0.2, steps: 2 }, /operation completed/],
  ["get_resource_links", { count: 1000 }, /^The tool failed: .*validation/is],
  ["get_env", {}, /"PATH"/],
];

for (const [name, entry] of Object.entries(transports)) {
  test(`the reference server is used over ${name}`, async (t) => {
    const world = new World(t);
    const everything = { ...(await entry(world)), trusted: true, startup_timeout: 80 };
    world.write(join(world.data, "mcp.json"), JSON.stringify({ mcpServers: { everything } }));
    world.config({ providers: { local: { vision: true } } });
    const model = await startModel(t, [
      ...calls.map(([tool, args]) => call(`mcp__everything__${tool}`, args)),
      call("list_mcp_tools", { query: "sum" }),
      call("call_mcp_tool", { server: "everything", tool: "get-sum", args: { a: 1, b: 2 } }),
    ]);

    const env = { OPENAI_API_KEY: "fake-Key-0001" };
    const { code, stderr } = await world.run(["run", "Go.", ...model.flags], { env });

    assert.equal(code, 0, stderr);
    assert.doesNotMatch(stderr, /MCP server/);
    const results = model.results();
    calls.forEach(([tool, , expected], index) => {
      assert.ok(model.requests[0].toolNames.includes(`mcp__everything__${tool}`), tool);
      assert.match(results[index], expected);
    });
    assert.match(JSON.stringify(model.requests.at(-1).messages), /data:image\/png;base64,/);
    assert.doesNotMatch(results.join(), /OPENAI_API_KEY/);
    assert.match(results.at(-2), /tool "get-sum"/);
    assert.match(results.at(-1), /is 3/);
    const intents = (await world.audit()).filter(({ kind }) => kind === "tool_intent");
    assert.equal(intents.length, results.length);
    assert.match(await world.ok(["mcp", "list", "--check"]), /\d+ tools: echo, /);
  });
}
