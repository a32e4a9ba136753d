import assert from "node:assert/strict";
import { test } from "node:test";

import { AuthenticationError, InvalidArgumentError, NotFoundError } from "e2b";
import { SandboxError, TimeoutError } from "e2b";

import { sh, sharedSandbox, until } from "./support.ts";

test("a command runs as the user, with the sandbox's variables and its own", async () => {
  const box = await sharedSandbox();
  const report = 'echo "$(id -un) $HOME $PWD $SHARED $E2B_SANDBOX_ID"';
  assert.equal(await sh(box, report), `user /home/user /home/user by all ${box.sandboxId}\n`);
  const own = { user: "root", cwd: "/tmp", envs: { SHARED: "own" } };
  assert.equal(await sh(box, report, own), `root /root /tmp own ${box.sandboxId}\n`);
  await assert.rejects(sh(box, "true", { user: "nobody-at-all" }), AuthenticationError);
  await assert.rejects(sh(box, "true", { cwd: "/missing" }), InvalidArgumentError);
});

test("base has the programs that E2B's users and ready commands count on", async () => {
  const script = `set -e; for tool in python pip node npm git curl ss pgrep cc; do
    command -v $tool >/dev/null; done; touch /code/a /usr/local/bin/a; sudo id -u`;
  assert.equal(await sh(await sharedSandbox(), script), "0\n");
});

test("output is streamed whole, and a failure throws", async () => {
  const box = await sharedSandbox();
  const seen = { stdout: "", stderr: "" };
  const expected = { stdout: "é\n".repeat(100_000), stderr: "bad\n" };
  const run = box.commands.run("yes é | head -n 100000; echo bad >&2; exit 3", {
    onStdout: (text) => void (seen.stdout += text),
    onStderr: (text) => void (seen.stderr += text),
  });
  await assert.rejects(run, { exitCode: 3, error: "exit status 3", ...expected });
  assert.deepEqual(seen, expected);
});

test("a timeout ends the command", async () => {
  const box = await sharedSandbox();
  await assert.rejects(sh(box, "exec sleep 1001", { timeoutMs: 1000 }), TimeoutError);
  await until(async () => (await sh(box, "pgrep -fx 'sleep 1001' || true")) === "");
});

test("a background command is listed, and can be killed", async () => {
  const { commands } = await sharedSandbox();
  const start = () => commands.run("sleep 1000", { background: true, envs: { N: "1" } });
  const [first, second] = [await start(), await start()];
  const listed = async () => (await commands.list()).find(({ pid }) => pid === first.pid);
  const info = await listed();
  // Unlike E2B, the host keeps no command's variables.
  assert.deepEqual([info?.args, info?.envs], [["-l", "-c", "sleep 1000"], {}]);
  await assert.rejects(first.sendStdin("it asked for none"), SandboxError);

  assert((await first.kill()) && (await commands.kill(second.pid)));
  for (const handle of [first, second]) {
    await assert.rejects(handle.wait(), { exitCode: -1, error: "signal: killed" });
  }
  assert.equal(await listed(), undefined);
  assert.equal(await commands.kill(first.pid), false);
  await assert.rejects(commands.connect(999_999), NotFoundError);
});

test("input reaches a command in order, and each reader gets its output", async () => {
  const { commands } = await sharedSandbox();
  const started = await commands.run("cat", { background: true, stdin: true });
  await started.disconnect();
  const [handle, other] = await Promise.all([1, 2].map(() => commands.connect(started.pid)));
  await handle.sendStdin("a");
  await commands.sendStdin(handle.pid, Buffer.from("b"));
  const input = commands.streamInput(handle.pid);
  await input.send("c");
  await until(() => handle.stdout === "abc");
  await input.send("d".repeat(200_000));
  await input.close();
  await handle.closeStdin();
  for (const reader of [handle, other]) {
    assert.equal((await reader.wait()).stdout, `abc${"d".repeat(200_000)}`);
  }

  const counter = await commands.run("wc -c", { background: true, stdin: true });
  await commands.closeStdin(counter.pid);
  assert.equal((await counter.wait()).stdout, "0\n");
});

test("a terminal takes keys and sizes, and can be joined again", async () => {
  const { pty } = await sharedSandbox();
  let shown = "";
  const onData = (data: Uint8Array) => void (shown += Buffer.from(data).toString());
  const first = await pty.create({ rows: 24, cols: 80, envs: { WORD: "hi" }, onData });
  await pty.sendInput(first.pid, Buffer.from("stty size\n"));
  await until(() => shown.includes("24 80\r\n"));
  await first.disconnect();

  const second = await pty.connect(first.pid, { onData });
  await pty.resize(second.pid, { rows: 30, cols: 100 });
  const keys = pty.streamInput(second.pid);
  await keys.send("echo $WORD $(stty size); exit 0\n");
  await keys.close();
  await second.wait();
  assert.match(shown, /hi 30 100\r\n/);

  const third = await pty.create({ rows: 24, cols: 80, onData });
  assert(await pty.kill(third.pid));
  await assert.rejects(third.wait(), { exitCode: -1 });
  assert.equal(await pty.kill(third.pid), false);
});
