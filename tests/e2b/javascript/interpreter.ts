import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

import { LONG_MS } from "./support.ts";

describe("the code interpreter", () => {
  let box: Sandbox;
  before(async () => {
    box = await Sandbox.create({ timeoutMs: LONG_MS, envs: { SHARED: "by all" } });
  });
  after(() => box.kill());

  test("cells share state, and report as they go", async () => {
    await box.runCode("import os; x = 41", { timeoutMs: LONG_MS }); // It waits for the kernel.
    let printed = "";
    const code = "print(os.environ['SHARED'], os.environ['ONCE']); [x + 1]";
    const execution = await box.runCode(code, {
      envs: { ONCE: "now" },
      onStdout: (message) => void (printed += message.line),
    });
    assert.deepEqual([printed, execution.text], ["by all now\n", "[42]"]);
    assert.deepEqual(execution.results[0].formats(), ["json"]);
    assert.match(JSON.stringify(execution), /"json":\[42\]/);
    assert.equal((await box.runCode("1 / 0")).error?.name, "ZeroDivisionError");
  });

  test("a timeout interrupts the cell and keeps the state", async () => {
    const language = "javascript";
    await box.runCode("const kept = await Promise.resolve(1)", { language, timeoutMs: LONG_MS });
    await assert.rejects(box.runCode("for (;;);", { language, timeoutMs: 1000 }), TimeoutError);
    assert.equal((await box.runCode("kept", { language })).text, "1");
  });

  test("contexts are made, listed, restarted and removed", async () => {
    const context = await box.createCodeContext({ cwd: "/tmp", language: "bash" });
    const report = async () => (await box.runCode("echo $PWD $n; n=1", { context })).logs.stdout;
    assert.deepEqual((await box.listCodeContexts()).at(-1), context);
    assert.deepEqual([await report(), await report()], [["/tmp\n"], ["/tmp 1\n"]]);
    await box.restartCodeContext(context);
    assert.deepEqual(await report(), ["/tmp\n"]);
    await box.removeCodeContext(context);
    await assert.rejects(report(), NotFoundError);
  });
});
