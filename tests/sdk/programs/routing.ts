/** Where the package sends requests and tokens. No request here leaves the process. */
import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import { Firsthand } from "firsthand-sdk";

const TOKEN = "the-real-token";
let sent: { url: string; authorization: string | null; body: unknown }[] = [];
let reply = {};
const record: typeof fetch = async (input, init) => {
  const authorization = new Headers(init?.headers).get("authorization");
  sent.push({ url: new Request(input).url, authorization, body: init?.body });
  return Response.json(reply);
};
const bearer = (token: string) => ({ headers: { Authorization: `Bearer ${token}` } });

beforeEach(() => {
  sent = [];
  globalThis.fetch = record;
});

test("the SDK holds a stand-in, which is swapped on the way to the daemon", async () => {
  const { options } = new Firsthand({ url: "https://daemon.test/prefix/", token: TOKEN });
  assert.ok(!JSON.stringify(options).includes(TOKEN));
  const body = JSON.stringify({ projectId: options.projectId, name: "n" });
  const url = `https://vercel.com/api/v3/sandboxes?teamId=${options.teamId}&a=b`;
  await options.fetch(url, { ...bearer(options.token), method: "POST", body });
  assert.deepEqual(sent, [
    {
      url: "https://daemon.test/prefix/v3/sandboxes?a=b",
      authorization: `Bearer ${TOKEN}`,
      body: '{"name":"n"}',
    },
  ]);
});

test("a caller's own token and project are passed on, for the daemon to check", async () => {
  const { fetch, options } = new Firsthand({ url: "https://daemon.test", token: TOKEN });
  await fetch("https://api.vercel.com/v2/sandboxes?project=other", bearer("theirs"));
  await fetch("https://api.vercel.com/v2/sandboxes?project=other", bearer(options.token));
  assert.deepEqual(
    sent.map(({ url, authorization }) => [url, authorization]),
    [
      ["https://daemon.test/v2/sandboxes?project=other", "Bearer theirs"],
      ["https://daemon.test/v2/sandboxes?project=other", `Bearer ${TOKEN}`],
    ],
  );
});

test("the fetch option refuses every other address", async () => {
  const { fetch, options } = new Firsthand({ url: "https://daemon.test", token: TOKEN });
  for (const url of [
    "https://daemon.test.other.test/",
    "https://daemon.test:8443/",
    "http://daemon.test/v1/keys",
    "https://api.vercel.com/v2/user",
  ]) {
    await assert.rejects(fetch(url, bearer(options.token)), /refusing/);
  }
  assert.deepEqual(sent, []);
});

test("missing settings are named", () => {
  assert.throws(() => new Firsthand({ url: "" }), /FIRSTHAND_URL/);
  assert.throws(() => new Firsthand({ url: "localhost:7420" }), /not an http/);
  assert.throws(
    () => new Firsthand({ url: "https://daemon.test", token: "" }).options,
    /FIRSTHAND_TOKEN/,
  );
});

test("the preload leaves other requests alone, unless they carry the token", async () => {
  Object.assign(process.env, { FIRSTHAND_URL: "https://daemon.test", FIRSTHAND_TOKEN: TOKEN });
  await import("firsthand-sdk/register");
  await fetch("https://other.test/page", bearer("unrelated"));
  await fetch(
    new Request("https://api.vercel.com/v2/sandboxes", bearer(process.env.VERCEL_OIDC_TOKEN!)),
  );
  await assert.rejects(
    fetch("https://other.test/page", bearer(TOKEN)),
    /refusing to send its token/,
  );
  await assert.rejects(fetch("https://sb-1.vercel.run/"), /cannot be placed until/);

  reply = { routes: [{ url: "https://sb-0.ports.test:8443" }] };
  await fetch("https://vercel.com/api/v1/sandboxes/id", bearer(process.env.VERCEL_OIDC_TOKEN!));
  await fetch("https://sb-1.vercel.run//other.test/a?b", bearer("the guest's"));
  await fetch("https://sb-1.vercel.run.other.test/");
  await assert.rejects(fetch("https://sb-1.vercel.run/", bearer(TOKEN)), /refusing to send/);
  assert.deepEqual(
    sent.map(({ url, authorization }) => [url, authorization]),
    [
      ["https://other.test/page", "Bearer unrelated"],
      ["https://daemon.test/v2/sandboxes", `Bearer ${TOKEN}`],
      ["https://daemon.test/v1/sandboxes/id", `Bearer ${TOKEN}`],
      ["https://sb-1.ports.test:8443//other.test/a?b", "Bearer the guest's"],
      ["https://sb-1.vercel.run.other.test/", null],
    ],
  );
});
