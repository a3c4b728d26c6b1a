#!/usr/bin/env node
require("../lib/launch.cjs").launch();
