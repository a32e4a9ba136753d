import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";

import { apiError, isVersion5, options, sdk, sh, sharedSandbox } from "./support.ts";

/** Breaks off the response to a new command as soon as `text` has passed. */
function cuttingAfter(text: string): typeof fetch {
  return async (input, init) => {
    const response = await options.fetch(input, init);
    if (!new URL(response.url).pathname.endsWith("/cmd")) return response;
    async function* untilCut() {
      for await (const chunk of response.body as AsyncIterable<Uint8Array>) {
        yield chunk;
        if (Buffer.from(chunk).includes(text)) break;
      }
    }
    return new Response(untilCut(), response);
  };
}

export const describeCommands = () =>
  describe("commands", () => {
    const sandbox = sharedSandbox({ env: { FROM: "sandbox", OVER: "sandbox" } });

    test("give their exit code and both streams", async () => {
      const done = await sandbox().runCommand("sh", ["-c", "echo out; echo err >&2; exit 3"]);
      assert.deepEqual(
        [done.exitCode, await done.stdout(), await done.stderr()],
        [3, "out\n", "err\n"],
      );
      assert.equal((await done.wait()).exitCode, 3);
      const again = await sandbox().getCommand(done.cmdId);
      assert.deepEqual([again.exitCode, await again.output("stderr")], [3, "err\n"]);
    });

    test("take a directory, variables and sudo", async () => {
      const done = await sandbox().runCommand({
        cmd: "sh",
        args: ["-c", "echo $PWD $FROM $OVER $(id -un) $HOME"],
        cwd: "/tmp",
        env: { OVER: "command" },
        sudo: true,
      });
      assert.equal(await done.stdout(), "/tmp sandbox command root /root\n");
    });

    test("stream long text of wide characters exactly", async () => {
      const stdout = new PassThrough();
      const streamed = text(stdout);
      await sandbox().runCommand({ cmd: "sh", args: ["-c", "yes '雪😀' | head -n 40000"], stdout });
      stdout.end();
      assert.equal(await streamed, "雪😀\n".repeat(40000));
    });

    test("can be detached, followed and killed", async () => {
      const script = "echo ready; exec sleep 600";
      const command = await sandbox().runCommand({
        cmd: "sh",
        args: ["-c", script],
        detached: true,
      });
      assert.equal(command.exitCode, null);
      for await (const line of command.logs()) {
        assert.deepEqual(line, { stream: "stdout", data: "ready\n" });
        break;
      }
      await command.kill("SIGTERM");
      assert.equal((await command.wait()).exitCode, 143);
    });

    test("are killed at their timeout", async () => {
      assert.equal(
        (await sandbox().runCommand("sleep", ["600"], { timeoutMs: 200 })).exitCode,
        137,
      );
    });

    test("that do not exist are refused", async () => {
      await assert.rejects(
        sandbox().runCommand("no-such-program"),
        apiError(400, /executable_not_found/),
      );
    });

    test("can be typed into through an interactive session", async () => {
      const { url, token } = await sandbox().openInteractive();
      const socket = new WebSocket(`${url}?token=${encodeURIComponent(token)}`);
      const frames: (string | ArrayBuffer)[] = [];
      socket.binaryType = "arraybuffer";
      socket.onmessage = ({ data }) => frames.push(data as string | ArrayBuffer);
      await once(socket, "open");
      const args = ["-c", "read word; echo got-$word; exit 4"];
      socket.send(JSON.stringify({ type: "start", command: "sh", args, env: [], cwd: "/" }));
      socket.send(Buffer.from("hello\n"));
      await once(socket, "close");
      const exit = JSON.parse(frames.pop() as string) as { type: string; code: number };
      assert.deepEqual([exit.type, exit.code], ["exit", 4]);
      assert.match(frames.map((frame) => Buffer.from(frame as ArrayBuffer)).join(""), /got-hello/);
    });

    if (!isVersion5) return;

    test("outlive a cut connection, run once, and repeat no output", async () => {
      const { name } = sandbox();
      const flaky = await sdk.Sandbox.get({ ...options, name, fetch: cuttingAfter('"data"') });
      const stdout = new PassThrough();
      const script =
        "echo run >>runs; echo 😀; until [ -e end ]; do sleep .1; done; echo b; exit 3";
      const running = flaky.runCommand({ cmd: "sh", args: ["-c", script], stdout });
      await once(stdout, "readable");
      await sandbox().fs.writeFile("end", "");
      assert.equal((await running).exitCode, 3);
      assert.equal(await text(stdout.end()), "😀\nb\n");
      assert.equal(await sh(sandbox(), "cat runs"), "run\n");
    });

    test("read what is written to their input", async () => {
      const command = await sandbox().runCommand({ cmd: "cat", stdin: true, detached: true });
      await command.writeStdin("one ");
      await command.writeStdin(Buffer.from("two"));
      await command.closeStdin();
      const done = await command.wait();
      assert.equal(await done.stdout(), "one two");
      await assert.rejects(done.writeStdin("late"));
      await assert.rejects(done.closeStdin());
    });

    test("read a piped stream, and may stop reading it", async () => {
      const data = randomBytes(3 << 20);
      const summed = await sandbox().runCommand({ cmd: "sha256sum", stdin: Readable.from([data]) });
      assert.equal(
        await summed.stdout(),
        `${createHash("sha256").update(data).digest("hex")}  -\n`,
      );
      const early = await sandbox().runCommand({ cmd: "true", stdin: Readable.from([data]) });
      assert.equal(early.exitCode, 0);
      assert.equal(await sh(sandbox(), "echo alive"), "alive\n");
    });
  });
