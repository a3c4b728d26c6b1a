import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { call, say } from "../support/index.js";
import { pageTest } from "./browser.js";

pageTest("a long session opens at its end, and its start can be reached", {}, async ({ page, world, turn, sees }) => {
  await turn("The first task", say("A reply."));
  const sessions = join(world.data, "sessions");
  const name = readdirSync(sessions, { recursive: true }).find((path) => path.endsWith(".jsonl"));
  const stored = world.read(join(sessions, name));
  const reply = stored.split("\n").find((line) => line.includes("A reply."));
  const replies = Array.from({ length: 1000 }, (_, n) => reply.replace("A reply.", `Reply ${n}.`));
  world.write(join(sessions, name, "../00000000000a.jsonl"), stored.replace(reply, replies.join("\n")));
  await page.goto(`${new URL(page.url()).origin}/#/00000000000a`);
  await sees("Reply 999.");
  const onScreen = (text) =>
    page.waitForFunction((wanted) => {
      const { top } = [...document.querySelectorAll("#messages p")].find((p) => p.textContent === wanted).getBoundingClientRect();
      return top > 0 && top < innerHeight;
    }, text);
  await onScreen("Reply 999.");
  await page.getByRole("region", { name: "Conversation" }).evaluate((box) => box.scrollTo(0, 0));
  await onScreen("The first task");
  await turn("One more", say("The last reply."));
  await onScreen("The last reply.");
});

pageTest("/must-pass holds the next task to a test, and no later one", {}, async ({ page, enter, turn, sees, model, world }) => {
  await enter("/must-pass test -e made.txt");
  await sees("Must pass: test -e made.txt");
  await turn("Make it", call("write_file", { path: "made.txt", content: "" }), say("Made."));
  await sees("Tests passed");
  assert.match(model.requests[0].texts("user").join(), /test -e made\.txt/);
  await turn("Thanks", say("Welcome."));
  assert.equal(await page.getByText("Must pass:").count(), 1);
  world.sh("rm made.txt");
  await sees("Tests passed, but the project has changed since");
});

pageTest("the search asks the server once the list is full", {}, async ({ page, world, turn }) => {
  await turn("The needle", say("A reply."));
  world.sh(`cd ~/.tera_pilot/sessions/*; first=$(ls *.jsonl); touch -t 202001010000 $first
    for n in $(seq 100 299); do sed s/needle/hay/ $first > 000000000$n.jsonl; done`);
  await page.reload();
  const sessions = page.getByRole("navigation", { name: "Sessions" });
  await sessions.getByText("Search to find older ones.").waitFor();
  await page.getByLabel("Search sessions").pressSequentially("NEEDLE");
  await sessions.getByRole("link", { name: "The needle" }).waitFor();
});
