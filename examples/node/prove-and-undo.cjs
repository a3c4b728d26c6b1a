// node prove-and-undo.cjs "tidy the README"
// Does a task in the current folder, checks the signed log against the files, and takes the change back.

const { Session, exportAudit, undo, verifyAudit } = require("tera-pilot");

async function main() {
  const session = await Session.open({ profile: "workspace" });
  try {
    const report = await session.prompt(process.argv[2]);
    console.log("changed:", report.metadata.changed_files);
  } finally {
    await session.close();
  }

  const { path } = await exportAudit({ session: session.id });
  const verdict = await verifyAudit(path, { project: "." });
  console.log("the log matches the files:", verdict.ok);

  const { changes } = await undo();
  console.log("taken back:", changes.map((change) => change.path));
}

main().catch((error) => {
  console.error(`${error.code}: ${error.message}`);
  process.exitCode = 1;
});
