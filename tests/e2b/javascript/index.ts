/** Runs every test in one process, so that the last can tell what the others have called. */
import { uncalled } from "./coverage.ts";

import assert from "node:assert/strict";
import { test } from "node:test";

import "./commands.ts";
import "./files.ts";
import "./git.ts";
import "./lifecycle.ts";
import "./network.ts";
import "./volumes.ts";
import "./interpreter.ts";

const NOT_DRIVEN: [RegExp, string][] = [
  [/^Sandbox#getMcp/, "unsupported: there is no MCP gateway"],
  [/Snapshot|^(Template|ReadyCmd|LogEntry)/, "../test_templates.py is about those"],
  [/^OutputMessage#toString$/, "the package makes no such object"],
  [/^VolumeConnectionConfig#/, "the package neither exports nor returns one"],
  [/^ConnectionConfig\.setIntegration$/, "it only changes the User-Agent"],
];

test("every public method was driven or has a reason", () => {
  const left = [...uncalled];
  const unexplained = left.filter((name) => !NOT_DRIVEN.some(([pattern]) => pattern.test(name)));
  const stale = NOT_DRIVEN.filter(([pattern]) => !left.some((name) => pattern.test(name)));
  assert.deepEqual({ unexplained, stale }, { unexplained: [], stale: [] });
});
