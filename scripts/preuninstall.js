// Removes the state that only this install used. Of today's package managers, Yarn 1 alone runs it.

import { tell } from "./lifecycle.js";

tell(["cleanup"]);
