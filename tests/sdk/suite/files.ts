import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, test } from "node:test";

import type * as Sdk from "@vercel/sandbox";

import { sh, sharedSandbox } from "./support.ts";

/** SDK 1 has the same methods, and brings its own sandbox. */
export const describeFiles = (share: () => () => Sdk.Sandbox = sharedSandbox) =>
  describe("files", () => {
    const sandbox = share();

    test("go in and come out whole", async (t) => {
      const content = randomBytes(2 << 20);
      const path = `${"deep/".repeat(40)}雪 "☃".bin`;
      await sandbox().writeFiles([
        { path, content },
        { path: "bin/run", content: "echo ran", mode: 0o755 },
      ]);
      assert.equal(await sh(sandbox(), "bin/run"), "ran\n");
      assert.deepEqual(await sandbox().readFileToBuffer({ path }), content);
      assert.deepEqual(await buffer((await sandbox().readFile({ path }))!), content);

      const local = await mkdtemp(join(tmpdir(), "firsthand-"));
      t.after(() => rm(local, { recursive: true }));
      await sandbox().downloadFile({ path }, { path: "a/b", cwd: local }, { mkdirRecursive: true });
      assert.deepEqual(await readFile(join(local, "a/b")), content);
    });

    test("that are missing read as null, or as ENOENT", async () => {
      const { fs } = sandbox();
      assert.equal(await sandbox().readFile({ path: "missing" }), null);
      assert.equal(await fs.exists("missing"), false);
      await assert.rejects(fs.readFile("missing"), { code: "ENOENT" });
      for (const method of ["stat", "readdir", "unlink", "access"] as const) {
        await assert.rejects(fs[method]("missing"), { code: "ENOENT" });
      }
    });

    test("can be written, appended to, cut, copied, renamed and removed", async () => {
      const { fs } = sandbox();
      await fs.writeFile("note", "hello");
      await fs.appendFile("note", " world!");
      await fs.truncate("note", 11);
      await fs.copyFile("note", "copy");
      await fs.rename("copy", "moved");
      await fs.unlink("note");
      assert.equal(await fs.readFile("moved", "utf8"), "hello world");
      assert.deepEqual([await fs.exists("note"), await fs.exists("copy")], [false, false]);
    });

    test("have modes, owners and links", async () => {
      const { fs } = sandbox();
      await fs.writeFile("target", "12345");
      await fs.chmod("target", 0o640);
      await fs.chown("target", 1000, 1000);
      await fs.symlink("target", "link");
      await fs.access("link");
      const stats = await fs.stat("link");
      assert.deepEqual(
        [stats.isFile(), stats.size, stats.mode & 0o777, stats.uid],
        [true, 5, 0o640, 1000],
      );
      assert.ok((await fs.lstat("link")).isSymbolicLink());
      assert.equal(await fs.readlink("link"), "target");
      assert.equal(await fs.realpath("link"), "/vercel/sandbox/target");
    });

    test("live in directories", async () => {
      const { fs } = sandbox();
      const root = await fs.mkdtemp("/tmp/work-");
      await sandbox().mkDir(`${root}/one`);
      await fs.mkdir(`${root}/two/three`, { recursive: true });
      await fs.writeFile(`${root}/file`, "");
      assert.deepEqual(await fs.readdir(root), ["file", "one", "two"]);
      const entries = await fs.readdir(root, { withFileTypes: true });
      assert.deepEqual(
        entries.filter((entry) => entry.isFile()).map(({ name }) => name),
        ["file"],
      );

      await assert.rejects(fs.rmdir(`${root}/two`), { code: "ENOTEMPTY" });
      await fs.rmdir(`${root}/one`);
      await fs.rm(root, { recursive: true });
      assert.equal(await fs.exists(root), false);
    });
  });
