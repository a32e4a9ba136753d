import assert from "node:assert/strict";
import { describe, test } from "node:test";

import {
  MINUTE,
  apiError,
  create,
  deleteAfter,
  isVersion5,
  options,
  sdk,
  sh,
  small,
  uniqueName,
} from "./support.ts";

const { Sandbox, Snapshot } = sdk;

export const describeLifecycle = () =>
  describe("lifecycle", () => {
    test("a sandbox with no settings is what SDK code expects", async (t) => {
      const sandbox = deleteAfter(t, await Sandbox.create(options));
      assert.deepEqual(
        [sandbox.status, sandbox.persistent, sandbox.vcpus, sandbox.memory, sandbox.timeout],
        ["running", true, 2, 4096, 5 * MINUTE],
      );
      assert.equal(sandbox.cwd, "/vercel/sandbox");
      assert.ok(sandbox.interactivePort);
      assert.ok(sandbox.expiresAt && sandbox.expiresAt > sandbox.createdAt);
      assert.equal(await sh(sandbox, "pwd; nproc; sudo id -u"), "/vercel/sandbox\n2\n0\n");
      assert.match(
        await sh(sandbox, "node -v; python3 -V; git --version"),
        /^v\d.*\nPython 3.*\ngit /,
      );
    });

    test("a stopped sandbox resumes on the next call, with its files", async (t) => {
      let resumes = 0;
      const sandbox = await create(t, { onResume: async () => void resumes++ });
      const first = sandbox.currentSession().sessionId;
      await sandbox.fs.writeFile("/tmp/kept", "still here");

      const stopped = await sandbox.stop();
      assert.equal(stopped.status, "stopped");
      assert.equal(stopped.snapshot?.id, sandbox.currentSnapshotId);
      assert.equal(typeof sandbox.activeCpuUsageMs, "number");
      assert.deepEqual(sandbox.networkTransfer, { ingress: 0, egress: 0 });

      const reads = [1, 2, 3].map(() => sandbox.fs.readFile("/tmp/kept", "utf8"));
      assert.deepEqual(await Promise.all(reads), Array(3).fill("still here"));
      assert.equal(resumes, 1);
      assert.equal(sandbox.sourceSnapshotId, stopped.snapshot?.id);
      const sessions = await (await sandbox.listSessions({ limit: 1, sortOrder: "asc" })).toArray();
      assert.deepEqual(
        sessions.map(({ id }) => id),
        [first, sandbox.currentSession().sessionId],
      );
    });

    test("getOrCreate creates once, and starts afresh when the snapshot is gone", async (t) => {
      let creations = 0;
      const params = { ...small, name: uniqueName("once"), onCreate: async () => void creations++ };
      const sandbox = deleteAfter(t, await Sandbox.getOrCreate(params));
      await Sandbox.getOrCreate(params);
      assert.equal(creations, 1);

      await (await sandbox.snapshot()).delete();
      await assert.rejects(sandbox.runCommand("true"), apiError(410, /snapshot_not_found/));
      assert.equal((await Sandbox.getOrCreate({ ...params, resume: true })).status, "running");
      assert.equal(creations, 2);
    });

    test("snapshots restore, fork, list and form a tree", async (t) => {
      const sandbox = await create(t, { env: { COLOUR: "green" } });
      await sh(sandbox, "echo one >file");
      const first = await sandbox.snapshot({ expiration: 0 });
      assert.deepEqual([first.status, first.expiresAt], ["created", undefined]);
      assert.ok(first.sizeBytes > 0);
      await sh(sandbox, "echo two >file");
      const second = await sandbox.snapshot();
      await sh(sandbox, "echo three >file");

      const restored = await create(t, {
        source: { type: "snapshot", snapshotId: first.snapshotId },
      });
      const fork = deleteAfter(t, await Sandbox.fork({ ...options, sourceSandbox: sandbox.name }));
      assert.equal(await sh(restored, "cat file"), "one\n");
      assert.equal(await sh(fork, "cat file; echo $COLOUR"), "two\ngreen\n");
      assert.equal(fork.sourceSnapshotId, second.snapshotId);

      const ids = [second.snapshotId, first.snapshotId];
      const own = await (await sandbox.listSnapshots({ limit: 1 })).toArray();
      assert.deepEqual(
        own.map(({ id }) => id),
        ids,
      );
      const all = await (await Snapshot.list(options)).toArray();
      assert.deepEqual(
        all.map(({ id }) => id).filter((id) => ids.includes(id)),
        ids,
      );
      const tree = await Snapshot.tree({ ...options, snapshotId: second.snapshotId });
      assert.deepEqual(
        tree.snapshots.map((node) => node.snapshot.id),
        [first.snapshotId],
      );

      await first.delete();
      const deleted = await Snapshot.get({ ...options, snapshotId: first.snapshotId });
      assert.equal(deleted.status, "deleted");
    });

    test("settings can be updated, and the timeout extended", async (t) => {
      const sandbox = await create(t, { tags: { old: "tag" } });
      await sandbox.extendTimeout(MINUTE);
      assert.equal(sandbox.currentSession().timeout, 21 * MINUTE);
      await sandbox.update({
        timeout: 25 * MINUTE,
        tags: { team: "é" },
        ports: [3000],
        persistent: false,
        snapshotExpiration: 0,
        keepLastSnapshots: { count: 2 },
        networkPolicy: "deny-all",
      });
      const custom = {
        allow: ["*.one.test"],
        subnets: { allow: ["11.0.0.0/8"], deny: ["11.1.0.0/16"] },
      };
      assert.deepEqual(await sandbox.updateNetworkPolicy(custom), custom);
      assert.equal(await sandbox.updateNetworkPolicy("deny-all"), "deny-all");

      const seen = await Sandbox.get({ ...options, name: sandbox.name });
      assert.equal(seen.currentSession().timeout, 25 * MINUTE);
      assert.deepEqual(
        [seen.tags, seen.persistent, seen.networkPolicy],
        [{ team: "é" }, false, "deny-all"],
      );
      assert.deepEqual(seen.keepLastSnapshots, { count: 2, deleteEvicted: true });
      assert.equal(seen.domain(3000), sandbox.domain(3000));
      await assert.rejects(
        sandbox.extendTimeout(1e6 * MINUTE),
        apiError(400, /sandbox_timeout_invalid/),
      );
    });

    test("lists follow pages, tags and prefixes", async (t) => {
      const batch = uniqueName("batch");
      const names = ["a", "b", "c"].map((letter) => `${batch}-${letter}`);
      for (const name of names) await create(t, { name, tags: { batch } });
      const tagged = await Sandbox.list({ ...options, tags: { batch }, limit: 2 });
      assert.equal(tagged.sandboxes.length, 2);
      assert.deepEqual(
        (await tagged.toArray()).map(({ name }) => name),
        names.toReversed(),
      );
      const named = await Sandbox.list({
        ...options,
        sortBy: "name",
        sortOrder: "asc",
        namePrefix: batch,
      });
      assert.deepEqual(
        named.sandboxes.map(({ name }) => name),
        names,
      );
    });

    test("disposal stops a sandbox, and deletion frees its name", async () => {
      const name = uniqueName("brief");
      const sandbox = await Sandbox.create({ ...small, name });
      await assert.rejects(Sandbox.create({ ...small, name }), apiError(400, /exists/));
      await sandbox[Symbol.asyncDispose]();
      assert.equal((await Sandbox.get({ ...options, name, resume: false })).status, "stopped");
      await sandbox.delete({ deleteOrphanSnapshots: true });
      await assert.rejects(Sandbox.get({ ...options, name }), apiError(404, /not_found/));
      const snapshot = await Snapshot.get({ ...options, snapshotId: sandbox.currentSnapshotId! });
      assert.equal(snapshot.status, isVersion5 ? "deleted" : "created");
    });

    test("a policy's rules are read back without their values", async (t) => {
      const sandbox = await create(t, {});
      const match = { path: { startsWith: "/v1" }, method: ["POST"] };
      const withKey = (key: string) => ({
        allow: {
          "one.test": [{ match, transform: [{ headers: { key } }] }],
          "api.*.test": [{ forwardURL: "https://two.test/gate" }],
        },
      });
      assert.deepEqual(await sandbox.updateNetworkPolicy(withKey("secret")), withKey("<redacted>"));
      await assert.rejects(
        sandbox.updateNetworkPolicy(withKey("<redacted>")),
        apiError(400, /read back/),
      );
    });

    test("what Firsthand does not support is refused by name", async () => {
      const networkPolicy = { subnets: { allow: ["2001:db8::/32"] } };
      await assert.rejects(Sandbox.create({ ...small, networkPolicy }), apiError(400, /IPv6/));
      if (!isVersion5) return;
      await assert.rejects(
        Sandbox.create({ ...small, networkId: "n" }),
        apiError(400, /private network/),
      );
    });

    if (!isVersion5) {
      test("a legacy runtime starts the default image", async (t) => {
        const sandbox = await create(t, { runtime: "node22" } as object);
        assert.equal(Reflect.get(sandbox, "runtime"), "node22");
        assert.equal(await sh(sandbox, "pwd"), "/vercel/sandbox\n");
      });
    }
  });
