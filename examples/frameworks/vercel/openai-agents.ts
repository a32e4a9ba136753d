/** The OpenAI Agents SDK in a Vercel sandbox. A script stands in for the model. */
import { Runner } from "@openai/agents";
import { VercelSandboxClient } from "@openai/agents-extensions/sandbox/vercel";
import { Manifest, SandboxAgent, shell } from "@openai/agents/sandbox";
import { ScriptedModel, assistantMessage, functionCall } from "@openai/agents/testing";

const model = new ScriptedModel([
  [functionCall("exec_command", { cmd: "sort -n numbers.txt > sorted.txt" }, { callId: "sort" })],
  [functionCall("exec_command", { cmd: "echo largest: $(tail -1 sorted.txt)" }, { callId: "max" })],
  [assistantMessage("The numbers are sorted.")],
]);

const agent = new SandboxAgent({
  name: "Sorter",
  model,
  capabilities: [shell()],
  defaultManifest: new Manifest({
    entries: { "numbers.txt": { type: "file", content: "7\n42\n9\n" } },
  }),
});

const client = new VercelSandboxClient({ resources: { vcpus: 1, memory: 512 } });
const runner = new Runner({ tracingDisabled: true }); // traces would go to OpenAI
const result = await runner.run(agent, "Sort the numbers.", { sandbox: { client } });

for (const item of result.newItems) {
  if (item.type === "tool_call_output_item") console.log(item.output);
}
console.log(result.finalOutput);
