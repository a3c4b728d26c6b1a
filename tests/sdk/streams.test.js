// Each vendor's own SDK reads the streams that our tests use, and must find what we find.

import assert from "node:assert/strict";
import { test } from "node:test";

import Anthropic from "@anthropic-ai/sdk";
import { Ollama } from "ollama";
import OpenAI from "openai";

import { run, serve } from "./wires.js";

const request = { model: "mock", messages: [{ role: "user", content: "Hello." }] };
const openai = (url) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "fake", maxRetries: 0 });
const ofType = (items, type) => items.filter((item) => item.type === type);
const joined = (items, field) => items.map((item) => item[field] ?? "").join("");

/** Each gives one reply: its text, reasoning, calls, and input, cached and output tokens. */
const READERS = {
  async chat(url) {
    const stream = openai(url).chat.completions.stream(request);
    const deltas = [];
    for await (const chunk of stream) deltas.push({ ...chunk.choices[0]?.delta });
    const { choices, usage } = await stream.finalChatCompletion();
    const { content, tool_calls: calls = [] } = choices[0].message;
    return {
      text: content,
      reasoning: joined(deltas, "reasoning_content"),
      calls: calls.map((call) => [call.id, call.function.name, JSON.parse(call.function.arguments)]),
      tokens: [usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens],
    };
  },

  async responses(url) {
    const { output, usage } = await openai(url).responses.stream({ model: "mock", input: "Hello." }).finalResponse();
    return {
      text: joined(ofType(output, "message").flatMap((item) => item.content), "text"),
      reasoning: joined(ofType(output, "reasoning").flatMap((item) => item.summary), "text"),
      calls: ofType(output, "function_call").map((call) => [call.call_id, call.name, JSON.parse(call.arguments)]),
      tokens: [usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens],
      assertReplayedIn: (body) => assert.deepEqual(ofType(body.input, "reasoning"), ofType(output, "reasoning")),
    };
  },

  async anthropic(url) {
    const client = new Anthropic({ baseURL: url, apiKey: "fake", authToken: null, maxRetries: 0 });
    const { content, usage } = await client.messages.stream({ ...request, max_tokens: 100 }).finalMessage();
    const cached = usage.cache_read_input_tokens;
    return {
      text: joined(content, "text"),
      reasoning: joined(content, "thinking"),
      calls: ofType(content, "tool_use").map((call) => [call.id, call.name, call.input]),
      tokens: [usage.input_tokens + usage.cache_creation_input_tokens + cached, cached, usage.output_tokens],
      assertReplayedIn: (body) => assert.deepEqual(body.messages[1].content, JSON.parse(JSON.stringify(content))),
    };
  },

  async ollama(url) {
    const lines = [];
    for await (const line of await new Ollama({ host: url }).chat({ ...request, stream: true })) lines.push(line);
    const messages = lines.map((line) => line.message);
    const calls = messages.flatMap((message) => message.tool_calls ?? []);
    return {
      text: joined(messages, "content"),
      reasoning: joined(messages, "thinking"),
      calls: calls.map((call) => [call.id, call.function.name, call.function.arguments]),
      tokens: [lines.at(-1).prompt_eval_count, 0, lines.at(-1).eval_count],
    };
  },
};

for (const [wire, read] of Object.entries(READERS)) {
  test(`the SDK and the executable read the same from the ${wire} streams`, async (t) => {
    const { url } = await serve(t, wire);
    const [first, second] = [await read(url), await read(url)];
    const { events, bodies } = await run(t, wire);

    assert.equal(first.calls.length, 2);
    assert.equal(joined(ofType(events, "text"), "delta"), first.text + second.text);
    assert.equal(joined(ofType(events, "reasoning"), "delta"), first.reasoning + second.reasoning);
    const started = ofType(events, "tool_started").toSorted((a, b) => a.call_id.localeCompare(b.call_id));
    assert.deepEqual(started.map((call) => [call.call_id, call.tool, call.arguments]), first.calls);
    const counted = ofType(events, "usage").map(({ request: it }) => [it.input_tokens, it.cached_tokens, it.output_tokens]);
    assert.deepEqual(counted, [first.tokens, second.tokens]);
    first.assertReplayedIn?.(bodies[1]);
  });
}
