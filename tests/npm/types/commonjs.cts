// Checked by `npm run lint`, and never run.

import pilot = require("tera-pilot");

async function failures(): Promise<string[]> {
  const report: pilot.DoctorReport = await pilot.doctor({ project: __dirname });
  // @ts-expect-error there is no such outcome
  new pilot.CircuitBreaker("local/model").record("fine");
  return report.checks.filter((check) => check.status === "fail").map((check) => check.name);
}

export = failures;
