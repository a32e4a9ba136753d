/** What the tests of E2B's JavaScript packages share. ../test_clients.py starts them. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { type CommandStartOpts, Sandbox, type SandboxOpts } from "e2b";

export const KEEPS_MEMORY = process.env.TEST_RUNTIME === "vm";
export const LONG_MS = 1_800_000;

let shared: Promise<Sandbox> | undefined;

/** One sandbox for the tests that leave it running. */
export function sharedSandbox(): Promise<Sandbox> {
  return (shared ??= Sandbox.create({ timeoutMs: LONG_MS, envs: { SHARED: "by all" } }));
}

export async function create(t: TestContext, options?: SandboxOpts): Promise<Sandbox> {
  const sandbox = await Sandbox.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

type Options = Omit<CommandStartOpts, "background" | "retainOutput">;

export async function sh(sandbox: Sandbox, script: string, options?: Options): Promise<string> {
  return (await sandbox.commands.run(script, options)).stdout;
}

export async function until<T>(check: () => T | Promise<T>): Promise<NonNullable<T>> {
  const deadline = Date.now() + 120_000;
  for (;;) {
    const outcome = await check();
    if (outcome) return outcome;
    assert(Date.now() < deadline, "the condition never held");
    await sleep(50);
  }
}

export async function pages<T>(paginator: { hasNext: boolean; nextItems(): Promise<T[]> }) {
  const found: T[][] = [];
  while (paginator.hasNext) found.push(await paginator.nextItems());
  return found;
}

export async function serve(sandbox: Sandbox): Promise<void> {
  await sandbox.files.write("echo-server", readFileSync("echo-server", "utf8"));
  const options = { background: true, timeoutMs: 0 } as const;
  const server = await sandbox.commands.run("python3 -IS echo-server", options);
  await sh(sandbox, "until nc -z 127.0.0.1 8000; do sleep 0.05; done");
  await server.disconnect();
}

export function visit(sandbox: Pick<Sandbox, "getHost">, port = 8000, headers = {}) {
  return fetch(`${process.env.TEST_SCHEME}://${sandbox.getHost(port)}/page`, { headers });
}
