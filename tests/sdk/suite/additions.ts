import assert from "node:assert/strict";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";

import { AttestationError, domain, verifyAttestation } from "firsthand-sdk";

import { deleteAfter, firsthand, options, sdk, sh, sharedSandbox } from "./support.ts";

/** By its Host header, since this machine need not resolve a port's name. */
function fetchPort(address: string): Promise<string> {
  const { host, port, pathname } = new URL(address);
  return new Promise((resolve, reject) => {
    const request = { host: "127.0.0.1", port, path: pathname, headers: { host }, agent: false };
    get(request, (response) => resolve(text(response))).on("error", reject);
  });
}

export const describeAdditions = () =>
  describe("Firsthand's additions", () => {
    const sandbox = sharedSandbox({ ports: [8000] });

    test("a live snapshot leaves the sandbox running, and is signed", async () => {
      const snapshot = await firsthand.liveSnapshot(sandbox(), { expiration: 0 });
      assert.equal(await sh(sandbox().currentSession(), "echo alive"), "alive\n");
      assert.deepEqual(await firsthand.getSnapshot(snapshot.id), snapshot);

      const signed = await firsthand.getSignedSnapshot(snapshot.id);
      assert.deepEqual(
        [signed.checksum, signed.storageUrl, signed.writer, signed.diskBytes, signed.image.id],
        [
          snapshot.checksum,
          snapshot.storageUrl,
          snapshot.writer,
          snapshot.diskSize,
          snapshot.baseImage,
        ],
      );
      const envelope = await firsthand.getAttestation(snapshot.id);
      const keys = await firsthand.getKeys();
      const payload = btoa(atob(envelope.payload).replace(snapshot.id, "snap_other"));
      assert.throws(() => verifyAttestation({ ...envelope, payload }, keys), AttestationError);
      await assert.rejects(firsthand.getSignedSnapshot(snapshot.id, []), AttestationError);
      assert.equal((await firsthand.verifySnapshot(snapshot.id)).checksum, snapshot.checksum);
    });

    test("a live fork has the files as they are now", async (t) => {
      await sh(sandbox(), "echo now >file");
      const name = await firsthand.liveFork(sandbox(), { tags: { kind: "live" } });
      const fork = deleteAfter(t, await sdk.Sandbox.get({ ...options, name }));
      assert.deepEqual([await sh(fork, "cat file"), fork.tags], ["now\n", { kind: "live" }]);
    });

    test("a command's record says whose word its exit code is", async () => {
      const ownEnd = await sandbox().runCommand("sh", ["-c", "exit 137"]);
      const timedOut = await sandbox().runCommand("sleep", ["600"], { timeoutMs: 200 });
      const first = await firsthand.getCommand(sandbox(), ownEnd.cmdId);
      assert.deepEqual([first.guestReported, first.terminatedBy], [["exitCode"], undefined]);
      assert.equal((await firsthand.getCommand(sandbox(), timedOut.cmdId)).terminatedBy, "timeout");
      assert.ok((await firsthand.getBoundary()).some(({ kind }) => kind === "claim"));
    });

    test("domain() gives an address that reaches the port", async () => {
      const program =
        "http.createServer((_, r) => r.end('served')).listen(8000, () => console.log())";
      const server = await sandbox().runCommand({
        cmd: "node",
        args: ["-e", program],
        detached: true,
      });
      const logs = server.logs();
      await logs.next();
      logs.close();
      assert.equal(await fetchPort(domain(sandbox(), 8000)), "served");
      assert.throws(() => domain(sandbox(), 8001), /not exposed/);
    });

    test("errors carry the API's status and code", async () => {
      await assert.rejects(firsthand.getSnapshot("snap_0"), {
        name: "FirsthandError",
        status: 404,
        code: "not_found",
      });
    });
  });
