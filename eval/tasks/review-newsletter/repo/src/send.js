import { batches } from "./batches.js";
import { body } from "./html.js";

export async function sendNewsletter(mailer, members, news, batchSize = 50) {
  const subscribed = members.filter((member) => member.subscribed);
  let accepted = 0;
  for (const batch of batches(subscribed, batchSize)) {
    const mails = batch.map(async (member) => mailer.send(member.email, body(member, news)));
    const outcomes = await Promise.allSettled(mails);
    accepted += outcomes.filter((outcome) => outcome.status === "fulfilled").length;
  }
  return accepted;
}
