import assert from "node:assert/strict";
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";

import type { BuildEvent } from "firsthand-sdk";

import { create, firsthand, sh, uniqueName } from "./support.ts";

const resources = { vcpus: 1, memory: 256 };

export const describeImages = () =>
  describe("a project's own images", () => {
    test("a directory is built, cached, tagged, used and removed", async (t) => {
      const context = await mkdtemp(join(tmpdir(), "context-"));
      t.after(() => rm(context, { recursive: true }));
      const name = uniqueName("image");
      const files = {
        Dockerfile: `\ufeffFROM default\r\nARG WORD\r\nCOPY . /all/\r\nENV WORD=$WORD
          RUN --mount=type=secret,id=key,mode=0444 wc -c < /run/secrets/key`,
        ".dockerignore": "\ufeff# no\r\n*\r\n!src\r\n**/*.[oa]\r\n!skipped/k?pt (1)\r\n",
        "src/main.c": name,
        "src/empty": "",
        "src/deep/main.o": "",
        "skipped/kept (1)": "",
        "skipped/other": "",
        "gone/other": "",
      };
      for (const [path, text] of Object.entries(files)) {
        await mkdir(dirname(join(context, path)), { recursive: true });
        await writeFile(join(context, path), text);
      }
      await symlink("main.c", join(context, "src/link"));

      const events: BuildEvent[] = [];
      const options = { name, context, resources, buildArgs: { WORD: "hi" } };
      const secrets = { key: new Uint8Array([0, 255, 1]) };
      const image = await firsthand.buildImage({
        ...options,
        secrets,
        onEvent: (event) => events.push(event),
      });
      assert.deepEqual(events.at(-1), { stream: "stdout", data: "3\n" });
      assert.deepEqual(await firsthand.buildImage({ ...options, secrets }), image);

      await firsthand.tagImage(`${name}:2`, { image: name }, { env: { MORE: "there" } });
      const sandbox = await create(t, { image: `${name}:2` });
      assert.equal(
        await sh(sandbox, "echo $WORD $MORE; cd /all; find . | sort | tr '\\n' ,; cat src/link"),
        "hi there\n.,./skipped,./skipped/kept (1),./src,./src/deep,./src/empty,./src/link," +
          `./src/main.c,${name}`,
      );
      await firsthand.deleteImage(name);
      const names = (await firsthand.listImages()).map((one) => one.name);
      assert.ok(names.includes(`${name}:2`) && !names.includes(name));
      await assert.rejects(firsthand.getImage(name), { status: 404 });
    });

    test("a failure names its line, and a signal cancels", async () => {
      const options = { name: uniqueName("never"), resources };
      await assert.rejects(
        firsthand.buildImage({ ...options, dockerfile: "FROM default\nRUN false" }),
        {
          code: "build_failed",
          message: "line 2: RUN: it exited with 1",
        },
      );
      await assert.rejects(firsthand.pullImage("registry.test/app", options), /cannot connect/);
      const cancel = new AbortController();
      const slow = firsthand.buildImage({
        ...options,
        dockerfile: "FROM default\nRUN echo began; sleep 600",
        signal: cancel.signal,
        onEvent: (event) => event.stream === "stdout" && cancel.abort(),
      });
      await assert.rejects(slow, { name: "AbortError" });
    });
  });
