/** Drives SDK 1, under the preload, through all of its public methods. */
import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";

import type * as LaterSdk from "@vercel/sandbox";
import * as sdk from "vercel-sandbox-1";

import { watchPublicMethods } from "./coverage.ts";
import { describeFiles } from "./files.ts";
import { MINUTE, apiError, firsthand } from "./support.ts";

const uncalled = watchPublicMethods("vercel-sandbox-1", sdk);
const methodCount = uncalled.size;
const { Sandbox, Snapshot } = sdk;

const resources = { vcpus: 1, memory: 512 };
const settings = { resources, timeout: 20 * MINUTE };
const sandbox = await Sandbox.create({
  ...settings,
  runtime: "node24",
  ports: [3000],
  env: { WORD: "outer" },
});

await describeFiles(() => () => sandbox as unknown as LaterSdk.Sandbox);

await describe("commands", () => {
  test("give their exit code and both streams", async () => {
    const script = "echo $WORD $MORE $PWD $(id -u) 雪; echo warning >&2; exit 3";
    const params = { cmd: "sh", args: ["-c", script], env: { MORE: "inner" }, cwd: "/tmp" };
    const done = await sandbox.runCommand({ ...params, sudo: true });
    assert.deepEqual(
      [(await done.wait()).exitCode, await done.stdout(), await done.stderr()],
      [3, "outer inner /tmp 0 雪\n", "warning\n"],
    );
    assert.equal((await firsthand.getCommand(sandbox, done.cmdId)).exitCode, 3);
    await assert.rejects(sandbox.runCommand("absent"), apiError(400, /executable_not_found/));
  });

  test("stream into a Writable", async () => {
    const stdout = new PassThrough();
    await sandbox.runCommand({ cmd: "echo", args: ["streamed"], stdout });
    assert.equal(await text(stdout.end()), "streamed\n");
  });

  test("can be followed, found again and killed", async () => {
    const args = ["-c", "echo began; exec sleep 600"];
    const started = await sandbox.runCommand({ cmd: "sh", args, detached: true });
    assert.deepEqual((await started.logs().next()).value, { stream: "stdout", data: "began\n" });
    const found = await sandbox.getCommand(started.cmdId);
    assert.equal(found.exitCode, null);
    await found.kill("SIGKILL");
    assert.equal((await started.wait()).exitCode, 137);
    assert.equal(await found.output("both"), "began\n");
  });
});

await describe("a sandbox", () => {
  const { sandboxId } = sandbox;

  test("is found by its id, with its ports and its extended timeout", async () => {
    await sandbox.extendTimeout(MINUTE);
    const found = await Sandbox.get({ ...firsthand.options, sandboxId });
    assert.deepEqual([found.status, found.timeout], ["running", 21 * MINUTE]);
    assert.equal(found.domain(3000), `https://${sandbox.routes[0].subdomain}.vercel.run`);
    await assert.rejects(Sandbox.get({ sandboxId: "sbx_absent" }), apiError(404, /not_found/));
  });

  test("takes a policy, and never shows its headers' values", async () => {
    const allow = (value: string) => ({
      "api.test": [{ transform: [{ headers: { key: value } }] }],
    });
    const subnets = { deny: ["11.0.0.0/8"] };
    const shown = await sandbox.updateNetworkPolicy({ allow: allow("hidden"), subnets });
    assert.deepEqual(shown, { allow: allow("<redacted>"), subnets });
    assert.ok(!JSON.stringify((await Sandbox.list()).json).includes("hidden"));
    assert.equal(await sandbox.updateNetworkPolicy("deny-all"), "deny-all");
  });

  test("ends with its snapshot, from which another starts", async () => {
    await sandbox.writeFiles([{ path: "kept", content: "in the snapshot" }]);
    const { snapshotId, sourceSandboxId } = await sandbox.snapshot({ expiration: 0 });
    assert.deepEqual([sourceSandboxId, sandbox.status], [sandboxId, "stopped"]);
    await assert.rejects(sandbox.runCommand("true"), apiError(410, /sandbox_stopped/));

    const copy = await Sandbox.create({ ...settings, source: { type: "snapshot", snapshotId } });
    assert.equal(copy.sourceSnapshotId, snapshotId);
    assert.equal(String(await copy.readFileToBuffer({ path: "kept" })), "in the snapshot");
    assert.equal((await copy.stop({ blocking: true })).status, "stopped");

    // The stop has made no snapshot, so this one is still the newest.
    const [newest] = (await Snapshot.list({ limit: 1 })).json.snapshots;
    assert.deepEqual([newest.id, newest.sourceSandboxId], [snapshotId, sandboxId]);
    const snapshot = await Snapshot.get({ snapshotId });
    await snapshot.delete();
    assert.equal(snapshot.status, "deleted");
  });

  test("is listed on the page after its copy", async () => {
    const { sandboxes, pagination } = (await Sandbox.list({ limit: 1 })).json;
    assert.notEqual(sandboxes[0].id, sandboxId);
    const [listed] = (await Sandbox.list({ limit: 1, until: pagination.next! })).json.sandboxes;
    assert.deepEqual([listed.id, listed.runtime], [sandboxId, "node24"]);
    assert.deepEqual((await Sandbox.list({ since: sandbox.createdAt })).json.sandboxes, sandboxes);
  });
});

test("every public method was called", (t) => {
  t.diagnostic(`${methodCount} public methods`);
  assert.ok(uncalled.size < methodCount);
  assert.deepEqual([...uncalled], []);
});
