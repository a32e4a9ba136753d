import assert from "node:assert/strict";
import { test } from "node:test";

import { ALL_TRAFFIC, type Sandbox, Secret, SecretNotFoundError } from "e2b";

import { create, pages, serve, sh, sharedSandbox, visit } from "./support.ts";

// These are one.test and two.test, in the tests' own internet.
const [ONE, TWO] = ["11.0.1.1", "11.0.1.2"];

async function reached(sandbox: Sandbox, ...hosts: string[]) {
  const tries = hosts.map((host) => `(curl -sf -m 20 -o /dev/null ${host} && echo ${host}) &`);
  return (await sh(sandbox, `${tries.join(" ")} wait`)).split("\n").slice(0, -1).sort();
}

async function headersAtTheServer(sandbox: Sandbox) {
  const text = await sh(sandbox, "curl -sSf https://one.test/headers");
  return JSON.parse(text) as Record<string, string>;
}

test("any port is reached by its host name", async () => {
  const box = await sharedSandbox();
  const closed = await visit(box);
  assert.equal(closed.status, 502);
  assert.match(await closed.text(), /port is not open/);
  await serve(box);
  assert.match(await (await visit(box)).text(), /^GET \/page /);
});

test("private traffic needs a token that the guest never sees", async (t) => {
  const network = { allowPublicTraffic: false, maskRequestHost: "inner:${PORT}" };
  const sandbox = await create(t, { network });
  const token = sandbox.trafficAccessToken ?? assert.fail("there is no token");
  await serve(sandbox);
  assert.equal((await visit(sandbox)).status, 403);
  const head = await (await visit(sandbox, 8000, { "E2B-Traffic-Access-Token": token })).text();
  assert.match(head, /^host: inner:8000$/im);
  assert(!head.includes(token));
});

test("a policy holds from the start, and is replaced whole", async (t) => {
  const sandbox = await create(t, { network: { denyOut: [ALL_TRAFFIC], allowOut: ["one.test"] } });
  assert.deepEqual(await reached(sandbox, "one.test", "two.test"), ["one.test"]);
  await sandbox.updateNetwork({ denyOut: [ONE] });
  assert.deepEqual(await reached(sandbox, ONE, TWO), [TWO]);
  assert.deepEqual((await sandbox.getInfo()).network?.denyOut, [ONE]);
  await sandbox.updateNetwork({ allowInternetAccess: false });
  assert.deepEqual(await reached(sandbox, ONE, TWO), []);
});

test("a rule adds headers, and the current value of a secret", async (t) => {
  await Secret.create("rule-key", "first");
  t.after(() => Secret.destroy("rule-key"));
  const headers = { "X-Plain": "text", "X-Key": `key ${Secret.fill("rule-key")}` };
  const rules = { "one.test": [{ transform: { headers } }] };
  const network = { rules, denyOut: [ALL_TRAFFIC], allowOut: ["one.test"] };
  const sandbox = await create(t, { network });
  const seen = await headersAtTheServer(sandbox);
  assert.deepEqual([seen["x-plain"], seen["x-key"]], ["text", "key first"]);
  await Secret.update("rule-key", "second");
  assert.equal((await headersAtTheServer(sandbox))["x-key"], "key second");
});

test("secrets are described and never shown", async () => {
  const first = await Secret.create("one", "hidden", { metadata: { n: "1" } });
  await Secret.create("two", "hidden");
  assert.deepEqual((await Secret.getInfo(first.secretId)).metadata, { n: "1" });
  assert.equal((await Secret.update(first.secretId, "hidden too")).version, first.version + 1);
  const listed = await pages(Secret.list({ limit: 1 }));
  assert.deepEqual(listed.map(([only]) => only.name).sort(), ["one", "two"]);
  assert.doesNotMatch(JSON.stringify(listed), /hidden/);
  for (const name of ["one", "two"]) {
    assert((await Secret.exists(name)) && (await Secret.destroy(name)));
    assert(!(await Secret.exists(name)) && !(await Secret.destroy(name)));
  }
  await assert.rejects(Secret.getInfo("one"), SecretNotFoundError);
});
