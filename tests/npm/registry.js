// Verdaccio on a free port of loopback, for as long as the test that forked it.

import { runServer } from "verdaccio";

const server = await runServer(JSON.parse(process.argv[2]));
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
process.on("disconnect", () => process.exit());
