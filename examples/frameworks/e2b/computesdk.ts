/** ComputeSDK through its E2B provider: a scripted agent writes a file and runs a command on it. */
import { e2b } from "@computesdk/e2b";

const compute = e2b({});
const sandbox = await compute.sandbox.create();
try {
  await sandbox.filesystem.writeFile("name.txt", "world");
  const { exitCode } = await sandbox.runCommand('echo "hello, $(cat name.txt)" > greeting.txt');
  console.log("exit code:", exitCode);
  console.log("file:", (await sandbox.filesystem.readFile("greeting.txt")).trim());
  const found = await compute.sandbox.getById(sandbox.sandboxId);
  console.log("found again:", await found?.filesystem.exists("greeting.txt"));
} finally {
  await sandbox.destroy();
}
