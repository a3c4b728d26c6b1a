// Checks that the executable runs, by having it mark its state and write the shell completions.

import { tell } from "./lifecycle.js";

tell(["cleanup", "--refresh"]);
