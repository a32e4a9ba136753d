/** Drives one version of the Vercel SDK through all of its public methods. */
import assert from "node:assert/strict";
import { test } from "node:test";

import { watchPublicMethods } from "./coverage.ts";
import { describeAdditions } from "./additions.ts";
import { describeCommands } from "./commands.ts";
import { describeDrives } from "./drives.ts";
import { describeFiles } from "./files.ts";
import { describeImages } from "./images.ts";
import { describeLifecycle } from "./lifecycle.ts";
import { isVersion5, sdk, sdkPackage } from "./support.ts";
import { describeUsers } from "./users.ts";

const uncalled = watchPublicMethods(sdkPackage, sdk);
const methodCount = uncalled.size;

await describeLifecycle();
await describeCommands();
await describeFiles();
await describeUsers();
if (isVersion5) await describeDrives();
await describeAdditions();
await describeImages();

test("every public method was called", (t) => {
  t.diagnostic(`${methodCount} public methods`);
  assert.ok(uncalled.size < methodCount);
  assert.deepEqual([...uncalled], []);
});
