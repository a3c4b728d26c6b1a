// Checked by `npm run lint`, and never run.

import { type Event, type Report, Session, TeraPilotError, compact, run, verifyAudit } from "tera-pilot";

const turn = run("Fix it.", {
  autonomy: "always_ask",
  signal: AbortSignal.timeout(1000),
  onApproval: async ({ remember }) => (remember === null ? false : { answer: "yes", scope: "session" }),
});
for await (const event of turn) {
  if (event.type === "text") event.delta satisfies string;
  if (event.type === "approval_wanted") event.id satisfies number;
  // @ts-expect-error only some events have it
  event.delta satisfies string;
}
(await turn) satisfies Report;

await using session = await Session.open({ profile: "read-only" });
(await session.send({ type: "rewind", turn: 1 })) satisfies Event;
// @ts-expect-error a rewind needs its turn
session.send({ type: "rewind" });
// @ts-expect-error there is no such level
run("Fix it.", { autonomy: "sometimes" });

const verdict = await verifyAudit("export.json");
if (verdict.error === undefined) verdict.records satisfies number;

await compact([{ role: "user", content: "Hello." }], async (prompt, { maxTokens }) => prompt.slice(0, maxTokens)).catch(
  (error: unknown) => error instanceof TeraPilotError && error.code === "ERR_TOO_SHORT",
);
