// Undoes a mistake in a sandbox, through `firsthand mcp` and the official MCP client.
// With FIRSTHAND_URL and FIRSTHAND_TOKEN set: npm install && node undo.ts
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const { FIRSTHAND_URL = "", FIRSTHAND_TOKEN = "" } = process.env;
const env = { FIRSTHAND_URL, FIRSTHAND_TOKEN };
const client = new Client({ name: "undo", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command: "firsthand", args: ["mcp"], env }));

async function call<Result>(name: string, args: Record<string, unknown>): Promise<Result> {
  const result = await client.callTool({ name, arguments: args });
  if (result.isError) throw new Error(JSON.stringify(result.content));
  return result.structuredContent as Result;
}

type Ran = { guest: { stdout: { text: string } } };

const { sandbox } = await call<{ sandbox: string }>("create_sandbox", { vcpus: 1, memoryMb: 256 });
try {
  await call("write_file", { sandbox, path: "notes.txt", content: "still here" });
  const { snapshot } = await call<{ snapshot: string }>("snapshot_sandbox", { sandbox });
  await call("run_command", { sandbox, command: "rm notes.txt" });
  await call("restore_snapshot", { sandbox, snapshot });
  const { guest } = await call<Ran>("run_command", { sandbox, command: "cat notes.txt" });
  console.log(guest.stdout.text);
} finally {
  await call("delete_sandbox", { sandbox, deleteSnapshots: true });
  await client.close();
}
