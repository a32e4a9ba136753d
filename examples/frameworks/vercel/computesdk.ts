/** ComputeSDK through its Vercel provider: a scripted agent starts a server and visits it. */
import { vercel } from "@computesdk/vercel";

const compute = vercel({ ports: [8000] });
const sandbox = await compute.sandbox.create({ resources: { vcpus: 1, memory: 512 } });
try {
  await sandbox.filesystem.writeFile("name.txt", "world");
  const { exitCode } = await sandbox.runCommand('echo "hello, $(cat name.txt)" > index.html');
  console.log("exit code:", exitCode);
  console.log("file:", (await sandbox.filesystem.readFile("index.html")).trim());

  await sandbox.runCommand("python3 -m http.server 8000", { background: true });
  await sandbox.runCommand("timeout 120 sh -c 'until curl -s localhost:8000; do sleep 1; done'");
  const page = await fetch(await sandbox.getUrl({ port: 8000 }));
  console.log("page:", (await page.text()).trim());
} finally {
  await sandbox.destroy();
}
