import assert from "node:assert/strict";
import { test } from "node:test";

import { AuthenticationError, Sandbox, type SandboxListOpts, Secret } from "e2b";
import { SandboxNotFoundError, SandboxNotRunningError } from "e2b";

import { KEEPS_MEMORY, create, pages, sh, sharedSandbox, until } from "./support.ts";

async function assertSecondsLeft(sandbox: Sandbox, most: number) {
  const left = ((await sandbox.getInfo()).endAt.getTime() - Date.now()) / 1000;
  assert(most - 200 < left && left <= most, `${left} seconds are left`);
}

test("a sandbox is described until it is killed", async (t) => {
  const sandbox = await create(t, { metadata: { a: "b" }, timeoutMs: 1_000_000 });
  const { sandboxId, name, metadata, state } = await Sandbox.getFullInfo(sandbox.sandboxId);
  assert.deepEqual(
    [sandboxId, name, metadata, state],
    [sandbox.sandboxId, "base", { a: "b" }, "running"],
  );
  await assertSecondsLeft(sandbox, 1000);
  await sandbox.setTimeout(500_000);
  await sandbox.connect({ timeoutMs: 100_000 });
  await assertSecondsLeft(sandbox, 500);
  const again = await Sandbox.connect(sandboxId, { timeoutMs: 2_000_000 });
  await assertSecondsLeft(sandbox, 2000);

  const running = await again.commands.run("sleep 1000", { background: true });
  assert.deepEqual([await sandbox.kill(), await Sandbox.kill(sandboxId)], [true, false]);
  await assert.rejects(running.wait());
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.getInfo(), SandboxNotFoundError);
  await assert.rejects(sandbox.connect(), SandboxNotFoundError);
  await assert.rejects(sh(sandbox, "true"), SandboxNotRunningError);
  await assert.rejects(sandbox.files.read("/etc/passwd"), SandboxNotRunningError);
});

test("a create that cannot be served is told why", async () => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), AuthenticationError);
  await assert.rejects(Sandbox.create("missing"), /404.*not found/);
  const token = Secret.iamToken({ audience: "one.test", tokenType: "JWT-SVID" });
  await assert.rejects(Sandbox.create({ iam: { tokens: { token } } }), /400.*iam/);
  await assert.rejects(Sandbox.create({ mcp: { fetch: {} } }), /400.*mcp/);
});

test("sandboxes are listed by page and by filter", async (t) => {
  const metadata = { "a b&c": "d=é%" };
  const one = (await create(t, { metadata })).sandboxId;
  const two = (await create(t, { metadata })).sandboxId;
  await Sandbox.betaPause(two, { mode: "filesystem" });
  const listed = async ({ query, ...options }: SandboxListOpts) => {
    const found = await pages(Sandbox.list({ query: { metadata, ...query }, ...options }));
    return found.map((page) => page.map((info) => info.sandboxId));
  };
  assert.deepEqual(await listed({ limit: 1 }), [[two], [one]]);
  assert.deepEqual(await listed({ order: "asc", query: { template: "base" } }), [[one, two]]);
  assert.deepEqual(await listed({ query: { state: ["running"] } }), [[one]]);
  assert.deepEqual(await listed({ query: { state: ["paused"] } }), [[two]]);
  assert.deepEqual(await listed({ query: { startedAfter: new Date(Date.now() + 1e7) } }), [[]]);
});

test("a pause and a fork keep files, and in a VM commands too", async (t) => {
  const sandbox = await create(t, { envs: { WORD: "word" } });
  await sandbox.files.write("file", "kept\n");
  const options = { background: true, stdin: true, timeoutMs: 0 } as const;
  const reader = await sandbox.commands.run("read line; echo got $line", options);
  await reader.disconnect();
  const assertKept = async (copy: Sandbox) =>
    assert.equal(await sh(copy, "cat file; echo $WORD"), "kept\nword\n");

  assert.deepEqual([await sandbox.pause(), await sandbox.betaPause()], [true, false]);
  assert.equal((await sandbox.getInfo()).state, "paused");
  await assert.rejects(sh(sandbox, "true"), SandboxNotRunningError);
  await assertKept(await sandbox.connect());
  const pids = (await sandbox.commands.list()).map(({ pid }) => pid);
  assert.deepEqual(pids, KEEPS_MEMORY ? [reader.pid] : []);
  if (KEEPS_MEMORY) {
    const rejoined = await sandbox.commands.connect(reader.pid);
    await rejoined.sendStdin("it\n");
    assert.equal((await rejoined.wait()).stdout, "got it\n");
  }

  for (const fork of [...(await sandbox.fork()), ...(await Sandbox.fork(sandbox.sandboxId))]) {
    if (fork instanceof Error) throw fork;
    await assertKept(fork);
    assert.equal(await sh(fork, "echo $E2B_SANDBOX_ID | tee file"), `${fork.sandboxId}\n`);
    await fork.kill();
  }
  await assertKept(sandbox);
});

test("the deadline kills a sandbox, or pauses it until the next call", async (t) => {
  const mortal = await create(t);
  const sleeper = await create(t, { lifecycle: { onTimeout: "pause", autoResume: true } });
  await sleeper.files.write("file", "kept");
  for (const { sandboxId } of [mortal, sleeper]) await Sandbox.setTimeout(sandboxId, 1000);
  await until(async () => (await sleeper.getInfo()).state === "paused");
  await until(async () => !(await mortal.isRunning()));
  await assert.rejects(mortal.getInfo(), SandboxNotFoundError);
  assert.equal(await sh(sleeper, "cat file"), "kept");
  assert.equal((await sleeper.getInfo()).state, "running");
});

test("metrics are within the sandbox's size and the asked times", async () => {
  const box = await sharedSandbox();
  const { cpuCount, memoryMB, startedAt } = await box.getInfo();
  const metric = await until(async () => (await box.getMetrics()).at(-1));
  assert.deepEqual([metric.cpuCount, metric.memTotal], [cpuCount, memoryMB * 2 ** 20]);
  assert(metric.memUsed > 0 && metric.memUsed <= metric.memTotal);
  assert.deepEqual(await box.getMetrics({ end: new Date(startedAt.getTime() - 1e6) }), []);
});
