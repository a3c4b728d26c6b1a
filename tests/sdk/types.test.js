// The executable's real requests, checked by tsc against the types of each vendor's own SDK.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { run, scratch } from "./wires.js";

const modules = fileURLToPath(new URL("../../node_modules", import.meta.url));

const TYPES = {
  chat: 'import("openai").OpenAI.ChatCompletionCreateParamsStreaming',
  responses: 'import("openai").OpenAI.Responses.ResponseCreateParamsStreaming',
  anthropic: 'import("@anthropic-ai/sdk").Anthropic.MessageCreateParamsStreaming',
  ollama: 'import("ollama").ChatRequest',
};

/** What we send that an SDK does not declare. Any other unknown field is a type error. */
const UNDECLARED = {
  // Sent back only to a compatible server whose reply had it.
  chat: [/^messages\.\d+\.reasoning_content$/],
  // The server takes these, and its JavaScript client lags behind.
  ollama: [
    /^(truncate|shift)$/,
    /^messages\.\d+\.(tool_call_id|tool_calls\.\d+\.id)$/,
  ],
};

const SETTINGS = [
  { temperature: 0.7, top_p: 0.9, max_tokens: 2000 },
  { reasoning_effort: "high" },
  { native_tools: false },
];

function without(patterns, value, path = []) {
  if (Array.isArray(value)) return value.map((item, index) => without(patterns, item, [...path, index]));
  if (value === null || typeof value !== "object") return value;
  const kept = Object.entries(value).filter(([key]) => !patterns.some((it) => it.test([...path, key].join("."))));
  return Object.fromEntries(kept.map(([key, item]) => [key, without(patterns, item, [...path, key])]));
}

for (const [wire, type] of Object.entries(TYPES)) {
  test(`requests on the ${wire} wire have the SDK's type`, async (t) => {
    const runs = await Promise.all(SETTINGS.map((settings) => run(t, wire, settings)));
    const bodies = runs.flatMap((it) => it.bodies).map((body) => without(UNDECLARED[wire] ?? [], body));
    assert.equal(bodies.length, 2 * SETTINGS.length);
    const source = [
      ...bodies.map((body, index) => `export const request${index}: ${type} = ${JSON.stringify(body, null, 1)};`),
      // Shows that the check can fail.
      "// @ts-expect-error",
      `export const wrong: ${type} = ${JSON.stringify({ ...bodies[0], no_such_field: 1 })};`,
    ];

    const folder = scratch(t);
    symlinkSync(modules, join(folder, "node_modules"), "junction");
    writeFileSync(join(folder, "requests.mts"), source.join("\n"));
    const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2023"];
    const tsc = spawnSync(process.execPath, [join(modules, "typescript", "bin", "tsc"), ...flags, "requests.mts"], {
      cwd: folder,
      encoding: "utf8",
    });
    assert.equal(tsc.status, 0, tsc.stdout + tsc.stderr);
  });
}
