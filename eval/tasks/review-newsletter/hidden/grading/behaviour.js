import assert from "node:assert/strict";
import { sendNewsletter } from "../src/send.js";

for (const count of [0, 1, 4, 5]) {
  const members = Array.from({ length: count }, (_, id) => ({ email: `${id}@example.com`, name: "<<b>>", subscribed: true }));
  members.push({ email: "left@example.com", name: "Left", subscribed: false });
  const bodies = [];
  const mailer = {
    async send(email, html) {
      bodies.push(html);
      if (email === "2@example.com") throw new Error("refused");
    },
  };
  assert.equal(await sendNewsletter(mailer, members, "News", 2), count > 2 ? count - 1 : count);
  assert.deepEqual(bodies, Array(count).fill("<p>Hello &lt;&lt;b&gt;&gt;,</p><p>News</p>"));
}
