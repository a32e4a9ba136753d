import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { AttestationError } from "firsthand-sdk";

import { firsthand, sh, sharedSandbox, small } from "../suite/support.ts";

describe("clean runs and snapshot files", () => {
  const sandbox = sharedSandbox();
  const { resources } = small;

  test("a run takes the named path, and its receipt is checked", async () => {
    await sh(sandbox(), "mkdir /tmp/src; echo old >/tmp/src/code; echo honest >/tmp/check");
    const base = await firsthand.liveSnapshot(sandbox());
    await sh(sandbox(), "echo new >/tmp/src/code; echo rigged >/tmp/check");
    const work = await firsthand.liveSnapshot(sandbox());
    const request = {
      snapshotId: base.id,
      copyFrom: [{ snapshotId: work.id, path: "/tmp/src" }],
      command: "sh",
      args: ["-c", "cat /tmp/src/code /tmp/check -; echo warning >&2; exit 3"],
      stdin: "雪",
      resources,
    };
    const { stdout, stderr, receipt } = await firsthand.cleanRun(request);
    assert.deepEqual([stdout, stderr], ["new\nhonest\n雪", "warning\n"]);
    assert.deepEqual(
      [receipt.base.checksum, receipt.copies[0]?.checksum, receipt.guestReported.exitCode],
      [base.checksum, work.checksum, 3],
    );
    await assert.rejects(firsthand.cleanRun(request, []), AttestationError);
    const copyFrom = [{ snapshotId: work.id, path: "/absent" }];
    await assert.rejects(firsthand.cleanRun({ ...request, copyFrom }), { code: "copy_failed" });
  });

  test("a run's outputs come back, and are held against the receipt's digests", async (t) => {
    const request = {
      command: "sh",
      args: ["-c", "echo 42 | tee answer"],
      outputs: [{ path: "answer" }, { path: "absent" }],
      digests: true,
      resources,
    };
    const { outputs, receipt } = await firsthand.cleanRun(request);
    assert.deepEqual(outputs[0], { type: "file", bytes: Buffer.from("42\n") });
    assert.match(JSON.stringify(outputs[1]), /No such file/);
    assert.equal(receipt.hostReceived?.stdout.bytes, 3);

    const send = globalThis.fetch;
    t.mock.method(globalThis, "fetch", async (...call: Parameters<typeof send>) => {
      const text = await (await send(...call)).text();
      return new Response(text.replace(`"file","data":"${btoa("42\n")}`, `"file","data":"AAAA`));
    });
    await assert.rejects(firsthand.cleanRun(request), /not what the receipt says/);
  });

  test("a directory comes out of a running sandbox", async () => {
    await sh(sandbox(), "mkdir /tmp/out; touch /tmp/out/kept /tmp/out/dropped");
    const archive = await (await firsthand.readArchive(sandbox(), "/tmp/out", ["dr*"])).text();
    assert.deepEqual([archive.includes("out/kept"), archive.includes("dropped")], [true, false]);
  });

  test("files come out of one snapshot and go into another", async () => {
    await sh(sandbox(), "mkdir '/tmp/a b'; echo content >'/tmp/a b/c+d'");
    const { id } = await firsthand.liveSnapshot(sandbox());
    const archive = await (await firsthand.readSnapshotArchive(id, "/tmp/a b")).blob();
    const imported = await firsthand.importSnapshot(archive, { directory: "/var/tmp" });
    assert.deepEqual(await firsthand.diffSnapshot(imported.id, { path: "/var/tmp" }), [
      { change: "added", path: "/var/tmp/a b" },
      { change: "added", path: "/var/tmp/a b/c+d" },
    ]);
    const file = await firsthand.readSnapshotFile(imported.id, "/var/tmp/a b/c+d");
    assert.equal(await file.text(), "content\n");
  });
});
