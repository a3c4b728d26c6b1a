// An OpenAI-compatible server on loopback with one model, `mock`, that follows a script.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * What the model does with one request. A list of texts is streamed a piece at a time, and the
 * stream pauses at a `hold()` among them.
 * @typedef {object} Reply
 * @property {string | (string | Hold)[]} [text]
 * @property {string | (string | Hold)[]} [reasoning]
 * @property {[name: string, arguments: object | string][]} [calls] a string is sent as it is
 * @property {object} [usage] as on the wire: `prompt_tokens`, `completion_tokens`
 * @property {Hold} [hold] nothing is sent until it is released
 * @property {number} [status] an HTTP error, with `text` as its message
 */

export const say = (text, more) => ({ text, ...more });
export const call = (name, args = {}, more) => ({ calls: [[name, args]], ...more });
export const shell = (command, more) => call("execute_command", { command }, more);

/**
 * A place where a reply waits. `reached` settles when the model gets there, and `dropped` when
 * the client hangs up on the reply.
 * @typedef {ReturnType<typeof hold>} Hold
 */
export function hold() {
  const [reached, released, dropped] = [deferred(), deferred(), deferred()];
  return {
    reached: reached.promise,
    dropped: dropped.promise,
    release: released.resolve,
    wait(response) {
      response.once("close", () => response.writableEnded || dropped.resolve());
      reached.resolve();
      return Promise.race([released.promise, dropped.promise]);
    },
  };
}

function deferred() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}

/** One chat request, as the model got it. */
class Request {
  constructor(headers, body) {
    Object.assign(this, { headers, body, messages: body.messages ?? [] });
  }

  /** The text of each message in a role, oldest first. */
  texts(role) {
    const text = ({ content }) => (Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? ""));
    return this.messages.filter((message) => message.role === role).map(text);
  }

  get toolNames() {
    return (this.body.tools ?? []).map((tool) => tool.function.name);
  }
}

/**
 * Starts the model, which stops when the test ends.
 * @param {{after(cleanup: () => unknown): void}} t the test's context
 * @param {Reply[] | ((request: Request) => Reply | Promise<Reply>)} script after a list's end, the model says "Finished."
 */
export async function startModel(t, script = []) {
  const queue = Array.isArray(script) ? [...script] : [];
  const requests = [];

  async function answer(incoming, response) {
    const route = `${incoming.method} ${incoming.url}`;
    if (route === "GET /v1/models") return sendJson(response, 200, { data: [{ id: "mock", max_model_len: 128_000 }] });
    if (route !== "POST /v1/chat/completions") return sendJson(response, 404, { error: { message: "not found" } });
    const request = new Request(incoming.headers, await json(incoming));
    const serial = requests.push(request);
    const reply = queue.shift() ?? (Array.isArray(script) ? say("Finished.") : await script(request));
    await reply.hold?.wait(response);
    if (reply.status) return sendJson(response, reply.status, { error: { message: reply.text ?? "scripted failure" } });
    return complete(response, reply, request, serial);
  }

  const server = createServer((incoming, response) => {
    answer(incoming, response).catch((error) => {
      if (response.headersSent) response.destroy();
      else sendJson(response, 400, { error: { message: `the script failed: ${error}` } });
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });

  const url = `http://127.0.0.1:${server.address().port}/v1`;
  return {
    url,
    requests,
    flags: ["--provider", "local", "--model", "mock", "--api-base", url],
    env: { TERA_PILOT_PROVIDER: "local", TERA_PILOT_MODEL: "mock", TERA_PILOT_API_BASE: url },
    /** Adds replies, which come before those of a function. */
    push: (...replies) => queue.push(...replies),
    /** Every tool result in the latest request, oldest first. */
    results: () => requests.at(-1).texts("tool"),
  };
}

function sendJson(response, status, body) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

async function complete(response, reply, request, serial) {
  const calls = (reply.calls ?? []).map(([name, args], index) => ({
    index,
    id: `call_${serial}_${index}`,
    type: "function",
    function: { name, arguments: typeof args === "string" ? args : JSON.stringify(args) },
  }));
  const usage = reply.usage ?? { prompt_tokens: JSON.stringify(request.body).length >> 2, completion_tokens: 10 };
  const ending = { index: 0, finish_reason: calls.length > 0 ? "tool_calls" : "stop" };
  const streamed = request.body.stream === true;
  const event = (data) => response.write(`data: ${JSON.stringify(data)}\n\n`);
  const delta = (fields) => event({ choices: [{ index: 0, delta: fields }] });

  if (streamed) response.writeHead(200, { "content-type": "text/event-stream" });
  const message = { role: "assistant", content: "", tool_calls: calls };
  for (const [field, pieces] of [["reasoning_content", reply.reasoning], ["content", reply.text]]) {
    for (const piece of [pieces ?? []].flat()) {
      if (typeof piece !== "string") await piece.wait(response);
      else if (streamed) delta({ [field]: piece });
      else message[field] = (message[field] ?? "") + piece;
    }
  }
  if (!streamed) return sendJson(response, 200, { choices: [{ ...ending, message }], usage });
  if (calls.length > 0) delta({ tool_calls: calls });
  event({ choices: [{ ...ending, delta: {} }], usage });
  return response.end("data: [DONE]\n\n");
}
