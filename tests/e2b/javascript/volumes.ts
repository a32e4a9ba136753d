import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type TestContext, test } from "node:test";

import { Volume, VolumeNotFoundError, VolumePathNotFoundError } from "e2b";

import { create, sh } from "./support.ts";

async function createVolume(t: TestContext) {
  const volume = await Volume.create(`data-${randomUUID()}`);
  t.after(() => Volume.destroy(volume.volumeId));
  return volume;
}

test("a volume is listed until it is destroyed", async (t) => {
  const { volumeId, name } = await createVolume(t);
  assert.equal((await Volume.connect(volumeId)).name, name);
  assert.equal((await Volume.list()).find((one) => one.volumeId === volumeId)?.name, name);
  assert.deepEqual([await Volume.destroy(volumeId), await Volume.destroy(volumeId)], [true, false]);
  await assert.rejects(Volume.getInfo(volumeId), VolumeNotFoundError);
});

test("a volume carries files from one sandbox to the next", async (t) => {
  const volume = await createVolume(t);
  const first = await create(t, { volumeMounts: { "/data": volume } });
  await sh(first, "echo kept >/data/file");
  await first.kill();
  const second = await create(t, { volumeMounts: { "/mnt/other": volume.name } });
  assert.equal(await second.files.read("/mnt/other/file"), "kept\n");
  await second.kill();
});

test("a volume's files are managed with no sandbox", async (t) => {
  const volume = await createVolume(t);
  assert.equal((await volume.makeDir("/a/b", { force: true })).type, "directory");
  const { path, size, uid } = await volume.writeFile("/a/file", "text", { uid: 5 });
  assert.deepEqual([path, size, uid], ["/a/file", 4, 5]);
  assert.equal(await volume.readFile("/a/file"), "text");
  await volume.updateMetadata("/a/file", { mode: 0o600 });
  assert.equal((await volume.getInfo("/a/file")).mode, 0o600);
  assert.deepEqual((await volume.list("/a")).map(({ name }) => name).sort(), ["b", "file"]);
  await volume.remove("/a/b");
  assert.deepEqual([await volume.exists("/a"), await volume.exists("/a/b")], [true, false]);
  await assert.rejects(volume.readFile("/missing"), VolumePathNotFoundError);
});
