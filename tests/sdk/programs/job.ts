/** A real job: install npm packages, run their tests, snapshot, fork ten, and work in each. */
import assert from "node:assert/strict";
import { test } from "node:test";

import { create, deleteAfter, options, sdk, sh } from "../suite/support.ts";

const registry = process.env.TEST_NPM_REGISTRY!;

const SEARCH = `
const StreamSearch = require("streamsearch");
const search = new StreamSearch("needle", () => {});
search.push(require("fs").readFileSync("input"));
console.log(search.matches);
`;

test("ten forks work with the packages that one sandbox installed", async (t) => {
  const base = await create(t, { env: { npm_config_registry: registry } });
  await base.writeFiles([
    { path: "package.json", content: "{}" },
    { path: "search.js", content: SEARCH },
  ]);
  await sh(base, "npm install --no-audit --no-fund --no-update-notifier busboy");
  await base.updateNetworkPolicy("deny-all");
  await assert.rejects(sh(base, `curl -sS ${registry}/busboy`), /Failed to connect/);
  await sh(base, "node node_modules/streamsearch/test/test.js");
  await sh(base, "node node_modules/busboy/test/test-types-multipart-charsets.js");
  const snapshot = await base.snapshot();
  assert.ok(base.networkTransfer!.ingress > 10_000);

  const counts = Array.from({ length: 10 }, (_, index) => index);
  const outputs = counts.map(async (count) => {
    const fork = deleteAfter(t, await sdk.Sandbox.fork({ ...options, sourceSandbox: base.name }));
    assert.equal(fork.sourceSnapshotId, snapshot.snapshotId);
    await fork.fs.writeFile("input", "hay needle ".repeat(count));
    return Number(await sh(fork, "node search.js"));
  });
  assert.deepEqual(await Promise.all(outputs), counts);
  assert.equal(await base.fs.exists("input"), false);
});
