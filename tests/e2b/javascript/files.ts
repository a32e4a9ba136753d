import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";

import { FileNotFoundError, type FilesystemEvent, InvalidArgumentError } from "e2b";

import { sh, sharedSandbox, until } from "./support.ts";

test("bytes come back as they were written, in every form", async () => {
  const { files } = await sharedSandbox();
  const noise = new Uint8Array(randomBytes(1_500_000));
  const blob = new Blob([noise]);
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    for (const data of [noise.buffer, blob, blob.stream()]) {
      await files.write("deep/noise", "", options);
      assert.equal(await files.read("deep/noise"), "");
      assert.equal((await files.write("deep/noise", data, options)).path, "/home/user/deep/noise");
      assert.deepEqual(await files.read("~/deep/noise", { format: "bytes", ...options }), noise);
    }
  }
  assert.equal((await files.read("deep/noise", { format: "blob" })).size, noise.length);
  const stream = await files.read("deep/noise", { format: "stream" });
  assert.deepEqual(new Uint8Array(await new Response(stream).arrayBuffer()), noise);
  assert.match(await files.read("/proc/version"), /^Linux/);
});

test("several files are written at once, with their owner and metadata", async () => {
  const { files } = await sharedSandbox();
  const paths = ["/tmp/many/a b.txt", "/tmp/many/sub/é&?.txt"];
  const entries = paths.map((path) => ({ path, data: path }));
  const written = await files.writeFiles(entries, { user: "root", metadata: { Kind: "note" } });
  assert.deepEqual(await Promise.all(written.map(({ path }) => files.read(path))), paths);
  const { owner, mode, permissions, size, metadata } = await files.getInfo(paths[0]);
  assert.deepEqual(
    [owner, mode, permissions, size, metadata],
    ["root", 0o644, "-rw-r--r--", paths[0].length, { kind: "note" }],
  );
});

test("directories are made, listed, moved and removed", async () => {
  const box = await sharedSandbox();
  const { files } = box;
  assert.deepEqual([await files.makeDir("tree/b/c"), await files.makeDir("tree/b")], [true, false]);
  await sh(box, "touch tree/a; ln -s b tree/link");
  const listed = async (depth: number) =>
    (await files.list("tree", { depth })).map(({ path, type }) => `${type} ${path.slice(16)}`);
  assert.deepEqual(await listed(1), ["file a", "dir b", "symlink link"]);
  assert.deepEqual(await listed(2), ["file a", "dir b", "dir b/c", "symlink link"]);
  assert.equal((await files.getInfo("tree/link")).symlinkTarget, "/home/user/tree/b");

  assert.equal((await files.rename("tree/a", "tree/new/a")).path, "/home/user/tree/new/a");
  assert.deepEqual([await files.exists("tree/new/a"), await files.exists("tree/a")], [true, false]);
  await files.remove("tree");
  await files.remove("tree");
  assert.equal(await files.exists("tree"), false);
});

test("wrong paths throw their own errors", async () => {
  const { files } = await sharedSandbox();
  await assert.rejects(files.read("missing"), FileNotFoundError);
  await assert.rejects(files.getInfo("missing"), FileNotFoundError);
  await assert.rejects(files.list("missing"), FileNotFoundError);
  await assert.rejects(files.rename("missing", "other"), FileNotFoundError);
  await assert.rejects(files.watchDir("missing", assert.ifError), FileNotFoundError);
  await assert.rejects(files.read("/tmp"), InvalidArgumentError);
  await assert.rejects(files.write("/tmp", "text"), /is a directory/);
  await assert.rejects(files.makeDir("/etc/passwd"), InvalidArgumentError);
});

test("a watch reports changes beneath its directory", async () => {
  const box = await sharedSandbox();
  const events = new Map<string, FilesystemEvent>();
  const note = (event: FilesystemEvent) => void events.set(`${event.type} ${event.name}`, event);
  await box.files.makeDir("watched/sub");
  const watch = await box.files.watchDir("watched", note, { recursive: true, includeEntry: true });
  await box.files.write("watched/sub/a", "text");
  assert.equal((await until(() => events.get("write sub/a"))).entry?.name, "a");
  await sh(box, "cd watched; chmod 600 sub/a; mv sub/a b; rm b");
  await until(() => events.has("remove b"));
  for (const event of ["create sub/a", "chmod sub/a", "rename sub/a", "create b"]) {
    assert(events.has(event), event);
  }
  await watch.stop();
});

test("a signed URL allows one operation on one path until it expires", async () => {
  const box = await sharedSandbox();
  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  const upload = await box.uploadUrl("signed file", { useSignatureExpiration: 600 });
  assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
  const download = await box.downloadUrl("signed file");
  assert.equal(await (await fetch(download)).text(), "signed");
  const late = await box.downloadUrl("signed file", { useSignatureExpiration: -60 });
  for (const url of [upload, download.replace("signed", "other"), late]) {
    assert.equal((await fetch(url)).status, 401);
  }
});
