/**
 * Uses every tool through an official client, which checks each result against its schema.
 * With TEST_MCP_VERSION it is the newer package, held to that version of the protocol.
 */
import assert from "node:assert/strict";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import * as newer from "@modelcontextprotocol/client";
import * as newerStdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

type GuestText = { text: string; escaped: boolean };
type Facts = {
  sandbox: string;
  snapshot: string;
  url: string;
  sandboxes: { sandbox: string }[];
  guest: { exitCode: number; stdout: GuestText; stderr: GuestText; content: GuestText };
};

async function connect() {
  const { FIRSTHAND_URL = "", FIRSTHAND_TOKEN = "", TEST_MCP_VERSION: pin } = process.env;
  const server = { command: "firsthand", args: ["mcp"], env: { FIRSTHAND_URL, FIRSTHAND_TOKEN } };
  const about = { name: "tests", version: "1" };
  if (pin) {
    const client = new newer.Client(about, { versionNegotiation: { mode: { pin } } });
    await client.connect(new newerStdio.StdioClientTransport(server));
    assert.equal(client.getNegotiatedProtocolVersion(), pin);
    return client;
  }
  const client = new Client(about);
  await client.connect(new StdioClientTransport(server));
  await client.ping();
  return client;
}

const client = await connect();
const unused = new Set((await client.listTools()).tools.map((tool) => tool.name));
assert.ok(unused.size > 0);

async function call(name: string, args: Record<string, unknown>) {
  const result = await client.callTool({ name, arguments: args });
  assert.equal(result.isError, false, JSON.stringify(result.content));
  unused.delete(name);
  return result.structuredContent as Facts;
}

const run = async (sandbox: string, command: string) =>
  (await call("run_command", { sandbox, command })).guest;
const read = async (sandbox: string, path: string, more = {}) =>
  (await call("read_file", { sandbox, path, ...more })).guest.content.text;

function visit(address: string) {
  const { port, host, pathname, search } = new URL(address);
  return new Promise<[number | undefined, string]>((resolve, reject) => {
    const options = { host: "127.0.0.1", port, path: pathname + search, headers: { host } };
    get(options, (reply) => {
      text(reply).then((body) => resolve([reply.statusCode, body]), reject);
    }).on("error", reject);
  });
}

const { sandbox } = await call("create_sandbox", { vcpus: 1, memoryMb: 256, offline: true });
const script = "#!/bin/sh\necho héllo; echo oops >&2; exit 3\n";
await call("write_file", { sandbox, path: "bin/greet", content: script, executable: true });
const { exitCode, stdout, stderr } = await run(sandbox, "bin/greet");
assert.deepEqual([exitCode, stdout.text, stderr.text], [3, "héllo\n", "oops\n"]);

const bytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)).toString("base64");
await call("write_file", { sandbox, path: "/tmp/bytes", content: bytes, base64: true });
assert.equal(await read(sandbox, "/tmp/bytes", { base64: true }), bytes);

await call("write_file", { sandbox, path: "index.html", content: "before" });
const { snapshot } = await call("snapshot_sandbox", { sandbox });
await run(sandbox, "printf after >index.html");
const fork = (await call("fork_sandbox", { sandbox })).sandbox;
await call("restore_snapshot", { sandbox, snapshot });
assert.equal(await read(sandbox, "index.html"), "before");
assert.equal(await read(fork, "index.html"), "after");

await run(fork, "python3 -m http.server 8000 >/dev/null 2>&1 &");
await run(fork, "until curl -so /dev/null localhost:8000; do sleep 0.1; done");
const { url } = await call("expose_port", { sandbox: fork, port: 8000 });
assert.equal((await visit(new URL(url).origin))[0], 401);
assert.ok(new URL(url).searchParams.get("firsthand_port_token"));
assert.notEqual((await visit(url))[0], 401);
const open = await call("expose_port", { sandbox: fork, port: 8000, public: true });
assert.deepEqual(await visit(open.url), [200, "after"]);

const listed = async () => (await call("list_sandboxes", {})).sandboxes.map((one) => one.sandbox);
assert.deepEqual(await listed(), [fork, sandbox]);
await call("delete_sandbox", { sandbox: fork });
await call("delete_sandbox", { sandbox, deleteSnapshots: true });
assert.deepEqual(await listed(), []);

await client.close();
assert.deepEqual([...unused], [], "these tools were listed and not used");
