/** Code that was written for Vercel reaches a sandbox's server at the address of `domain()`. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";

import type * as Sdk from "@vercel/sandbox";
import * as undici from "undici";
import PackagedWebSocket from "ws";

const { Sandbox } = (await import(process.env.TEST_SDK_PACKAGE!)) as typeof Sdk;
const resources = { vcpus: 1, memory: 512 };
const sandbox = await Sandbox.create({ resources, ports: [3001, 3000] });
after(() => sandbox.stop());

const server = readFileSync(new URL("echo_server.py", import.meta.url), "utf8");
const command = await sandbox.runCommand({ cmd: "python3", args: ["-c", server], detached: true });
for await (const line of command.logs()) if (line.data.includes("listening")) break;
const address = sandbox.domain(3000);

test("fetch takes the address, or a Request for it", async () => {
  assert.match(address, /^https:.*\.vercel\.run$/);
  assert.equal(await (await fetch(`${address}/a?b=c`)).text(), "GET /a?b=c ");
  const request = new Request(`${address}/form`, { method: "POST", body: "sent" });
  assert.equal(await (await fetch(request)).text(), "POST /form sent");
  assert.equal(await (await undici.fetch(address)).text(), "GET / ");
  assert.equal((await fetch(sandbox.domain(3001))).status, 502);
});

test("the port's own URL needs no resolver", async () => {
  const { url } = sandbox.routes.find(({ port }) => port === 3000)!;
  assert.match(url, /\.localhost:/);
  assert.equal(await (await fetch(url)).text(), "GET / ");
});

test("node:https takes the address", async () => {
  const [response] = (await once(get(`${address}/plain`), "response")) as [IncomingMessage];
  assert.equal(await text(response), "GET /plain ");
});

test("the WebSockets of Node, undici and ws take the address", async () => {
  const url = `${address.replace("https", "wss")}/socket`;
  for (const type of [WebSocket, undici.WebSocket, PackagedWebSocket] as (typeof WebSocket)[]) {
    const socket = new type(url);
    const echoed = await new Promise((resolve, reject) => {
      socket.onopen = () => socket.send("ping");
      socket.onmessage = (event) => resolve(event.data);
      socket.onerror = reject;
    });
    assert.equal(echoed, "/socket ping");
    socket.close();
  }
});
