import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { call, repository, say, shell } from "../support/index.js";
import { DESKTOP, pageTest, PHONE } from "./browser.js";

const asking = { files: { "a.txt": "one\n" }, config: { agent_autonomy: "always_ask" } };
const long = "wide".repeat(60);
const answer = `## Result\n\n- [a link](https://example.invalid) and \`code\`\n\n\`\`\`js\n${long}\n\`\`\`\n\n| a | b |\n|---|---|\n| ${long} | 2 |\n\nThe end.`;

for (const [theme, viewport] of [
  ["noir", DESKTOP],
  ["light", PHONE],
]) {
  pageTest(
    `no view has a serious axe-core finding, in ${theme} at ${viewport.width} px`,
    { ...asking, viewport },
    async (visit) => {
      const { page, model, enter, sees, button, tab, question, idle, checkAccess } = visit;
      await page.evaluate(
        (name) => Object.assign(localStorage, { "tera_pilot:theme": name, "tera_pilot:uiMode": "advanced" }),
        theme,
      );
      await page.reload();
      await sees("What shall we do");
      await visit.box().fill("/");
      await checkAccess("a new session, with completions");

      const plan = call("update_plan", { steps: [{ step: "Edit", status: "in_progress" }] }, { reasoning: "Thinking." });
      model.push(
        plan,
        call("read_file", { path: "a.txt" }),
        call("write_file", { path: "a.txt", content: `${long}\n` }),
        say(answer),
      );
      await enter("Rewrite the file");
      await question().waitFor();
      await checkAccess("an approval");
      await button("Approve").click();
      await sees("1 file changed");
      await idle();
      await enter("/verify echo broken; false");
      await sees("Tests failed");
      await idle();
      await checkAccess("the conversation");

      for (const [view, text] of [
        ["Changes", "Checkpoints"],
        ["Evidence", "Timeline"],
      ]) {
        await tab(view).click();
        await sees(text);
        await checkAccess(view);
      }
      if (viewport === PHONE) {
        await button("Open the sidebar").click();
        await checkAccess("the drawer");
      }
      await button("Settings").click();
      const tabs = {
        Appearance: "Theme",
        Providers: "Test connection",
        Agent: "Steps in",
        Tools: "Built-in tools",
        MCP: "Add a server",
        Project: "Local only",
        Snippets: "Write a",
        About: "audit_key",
      };
      for (const [name, text] of Object.entries(tabs)) {
        await tab(name).click();
        await sees(text);
        await checkAccess(name);
      }
    },
  );
}

pageTest("the keyboard alone does a task, and a stray key answers no approval", asking, async (visit) => {
  const { page, world, model, sees, question, idle } = visit;
  const { keyboard } = page;
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  model.push(shell("touch made"), say("Made."));
  await keyboard.type("Make a file");
  await keyboard.press("Enter");
  await question().waitFor();
  assert.equal(await focused(), "Approval needed");
  await keyboard.press("Enter");
  await keyboard.press("Tab");
  assert.deepEqual([await focused(), world.exists("made")], ["Approve", false]);
  await keyboard.press("Enter");
  await sees("Made.");
  await idle();
  assert.deepEqual([await focused(), world.exists("made")], ["Message", true]);

  await keyboard.type("/settings\n");
  await sees("Theme");
  await keyboard.press("ArrowUp");
  assert.equal(await focused(), "About");
  await keyboard.press("Escape");
  assert.equal(await focused(), "Message");
  await keyboard.press("ArrowUp");
  assert.equal(await visit.box().inputValue(), "Make a file");
});

pageTest("every file of the page is embedded", {}, async ({ origin }) => {
  const files = readdirSync(join(repository, "src/server/assets"), { recursive: true }).filter((path) =>
    /\.(js|css|svg)$/.test(path),
  );
  assert.ok(files.length > 0);
  for (const path of files) assert.equal((await fetch(`${origin}/${path}`)).status, 200, `${path} is missing from assets/mod.rs`);
});
