import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { apiError, create, options, sdk, sh, small, uniqueName } from "./support.ts";

const GIB = 2 ** 30;

export const describeDrives = () =>
  describe("drives", () => {
    const { Drive, Sandbox } = sdk;

    test("one sandbox writes a drive, and others read it and its fork", async (t) => {
      const name = uniqueName("drive");
      const drive = await Drive.getOrCreate({ ...options, name });
      assert.deepEqual([drive.name, drive.region, drive.maxSize], [name, "iad1", 1024 * GIB]);
      await assert.rejects(drive.fork({ name: "early" }), apiError(409, /drive_not_initialized/));

      const writer = await create(t, { mounts: { "/data": drive } });
      await writer.writeFiles([{ path: "/data/file", content: Buffer.from("hello") }]);
      const held = await Drive.get({ ...options, name });
      assert.equal(held.currentSandboxName, writer.name);
      assert.equal(held.currentSessionId, writer.currentSession().sessionId);
      const attached = apiError(409, /drive_attached/);
      await assert.rejects(Sandbox.create({ ...small, mounts: { "/data": drive } }), attached);
      await assert.rejects(drive.delete(), attached);
      await writer.stop();

      const fork = await drive.fork({ name: uniqueName("fork") });
      assert.deepEqual([fork.parentDriveId, fork.rootDriveId], [drive.driveId, drive.driveId]);
      await writer.update({ mounts: { "/data": fork.snapshot() } });
      assert.deepEqual(writer.mounts, { "/data": { drive: fork.name, mode: "snapshot" } });
      await drive.delete();
      assert.equal(await sh(writer, "cat /data/file; ! touch /data/new"), "hello");
      await fork.delete();
      await assert.rejects(Drive.get({ ...options, name }), apiError(404, /no drive/));
    });

    test("drives are listed in pages, and a second create must agree", async () => {
      const namePrefix = uniqueName("listed");
      const names = ["a", "b", "c"].map((letter) => `${namePrefix}-${letter}`);
      for (const name of names) await Drive.getOrCreate({ ...options, name, maxSize: GIB });
      await assert.rejects(
        Drive.getOrCreate({ ...options, name: names[0], maxSize: 2 * GIB }),
        apiError(409, /conflict/),
      );

      const order = { sortBy: "name", sortOrder: "asc" } as const;
      const pages = await Drive.list({ ...options, ...order, namePrefix, limit: 2 });
      assert.equal(pages.drives.length, 2);
      const all = await pages.toArray();
      assert.deepEqual(
        all.map((drive) => drive.name),
        names,
      );
      for (const drive of all) await drive.delete();
    });
  });
