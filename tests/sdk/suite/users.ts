import assert from "node:assert/strict";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { before, describe, test } from "node:test";

import type { SandboxUser } from "@vercel/sandbox";

import { sdk, sh, sharedSandbox } from "./support.ts";

export const describeUsers = () =>
  describe("users and groups", () => {
    const sandbox = sharedSandbox();
    let alice: SandboxUser, bob: SandboxUser;
    before(async () => {
      alice = await sandbox().createUser("alice");
      bob = await sandbox().createUser("bob");
    });

    test("only the default user has sudo", async () => {
      assert.deepEqual(await sandbox().getDefaultUser(), { username: "sandbox", group: "sandbox" });
      assert.equal(await sh(sandbox().asUser("root"), "id -u"), "0\n");
      assert.equal(await sh(alice, "id -un; pwd"), "alice\n/home/alice\n");
      assert.notEqual((await alice.runCommand("sudo", ["-n", "true"])).exitCode, 0);
      await assert.rejects(sandbox().createUser("alice"), sdk.SandboxUserAlreadyExistsError);
    });

    test("a user's files are that user's own", async (t) => {
      await alice.mkDir("notes");
      await alice.writeFiles([{ path: "notes/secret", content: "mine" }]);
      const file = { path: "notes/secret" };
      assert.equal(await sh(alice, "stat -c %U notes notes/secret"), "alice\nalice\n");
      assert.equal(String(await alice.readFileToBuffer(file)), "mine");
      assert.equal(await text((await alice.readFile(file))!), "mine");
      assert.notEqual((await bob.runCommand("cat", ["/home/alice/notes/secret"])).exitCode, 0);

      const local = await mkdtemp(join(tmpdir(), "firsthand-"));
      t.after(() => rm(local, { recursive: true }));
      await alice.downloadFile(file, { path: "secret", cwd: local });
      assert.equal(await readFile(join(local, "secret"), "utf8"), "mine");
    });

    test("a group shares a directory among its members", async () => {
      const { sharedDir } = await sandbox().createGroup("team");
      await alice.addToGroup("team");
      await sandbox().addUserToGroup("bob", "team");
      await sh(alice, `echo shared >${sharedDir}/file`);
      assert.equal(await sh(bob, `cat ${sharedDir}/file`), "shared\n");

      await bob.removeFromGroup("team");
      await sandbox().removeUserFromGroup("alice", "team");
      assert.notEqual((await bob.runCommand("cat", [`${sharedDir}/file`])).exitCode, 0);
      assert.equal(await sh(alice, "id -Gn"), "alice\n");
    });
  });
