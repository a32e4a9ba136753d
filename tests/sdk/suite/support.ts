import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, type TestContext } from "node:test";

import type * as Sdk from "@vercel/sandbox";
import { Firsthand } from "firsthand-sdk";

const packageName = process.env.TEST_SDK_PACKAGE ?? "@vercel/sandbox";
/** Typed as version 5, whichever it is. */
export const sdk = (await import(packageName)) as typeof Sdk;
export const sdkPackage = packageName;
export const isVersion5 = packageName === "@vercel/sandbox";
export const firsthand = new Firsthand();
export const { options } = firsthand;

export const MINUTE = 60_000;
/** The SDK passes `memory` on, though its types do not know it. */
const resources = { vcpus: 1, memory: 512 };
export const small = { ...options, resources, timeout: 20 * MINUTE };

export const uniqueName = (prefix: string) => `${prefix}-${randomUUID().slice(0, 8)}`;

type CreateParams = NonNullable<Parameters<typeof Sdk.Sandbox.create>[0]>;

export function deleteAfter<T extends Sdk.Sandbox>(t: TestContext, sandbox: T): T {
  t.after(() => sandbox.delete());
  return sandbox;
}

export async function create(t: TestContext, params: CreateParams = {}) {
  return deleteAfter(t, await sdk.Sandbox.create({ ...small, ...params }));
}

/** One sandbox for the tests of the enclosing `describe`. */
export function sharedSandbox(params: CreateParams = {}): () => Sdk.Sandbox {
  let sandbox: Sdk.Sandbox;
  before(async () => {
    sandbox = await sdk.Sandbox.create({ ...small, ...params });
  });
  after(() => sandbox.delete());
  return () => sandbox;
}

/** Runs a script that must succeed, and returns its output. */
export async function sh(where: Sdk.ExecutionContext, script: string): Promise<string> {
  const done = await where.runCommand("sh", ["-ec", script]);
  assert.equal(done.exitCode, 0, await done.output("both"));
  return done.stdout();
}

/** For assert.rejects: an error of the API with this status, whose message matches. */
export function apiError(status: number, message: RegExp) {
  return (error: unknown) => {
    const { response, text } = error as Sdk.APIError<unknown>;
    assert.equal(response?.status, status, String(error));
    assert.match(text ?? "", message);
    return true;
  };
}
