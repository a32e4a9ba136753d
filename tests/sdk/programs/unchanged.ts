/** Code that was written for Vercel, and knows nothing of Firsthand. */
import type * as Sdk from "@vercel/sandbox";

const { Sandbox } = (await import(process.env.TEST_SDK_PACKAGE!)) as typeof Sdk;
const resources = { vcpus: 1, memory: 512 };

const sandbox = await Sandbox.create({ resources });
await sandbox.writeFiles([{ path: "greeting", content: "hello" }]);
await sandbox.stop();

// Objects that a workflow rebuilds take their credentials from the environment again.
const type = Sandbox as unknown as Record<symbol, (value: unknown) => Sdk.Sandbox>;
const saved = type[Symbol.for("workflow-serialize")](sandbox);
const rebuilt = type[Symbol.for("workflow-deserialize")](JSON.parse(JSON.stringify(saved)));
console.log(await (await rebuilt.runCommand("cat", ["greeting"])).stdout());

const { sandboxes } = await Sandbox.list();
console.log(sandboxes.some(({ name }) => name === sandbox.name));
await sandbox.delete();
