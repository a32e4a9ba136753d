/** Templates, tags and snapshots. ../test_templates.py starts these, and serves their registry. */
import { uncalled } from "./coverage.ts";

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test, type TestContext } from "node:test";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { BuildError, type BuildOptions, Sandbox, Template, type TemplateClass } from "e2b";
import { waitForFile, waitForPort } from "e2b";

import { KEEPS_MEMORY, LONG_MS, pages, sh, until } from "./support.ts";

const SMALL = { cpuCount: 1, memoryMB: 256 };
const begin = () => Template({ fileContextPath: process.env.TEST_CONTEXT });
const small = () => begin().fromImage("one.test/private/small");

async function build(template: TemplateClass, name: string, options?: Partial<BuildOptions>) {
  const log: string[] = [];
  const onBuildLogs = (entry: { message: string }) => void log.push(entry.message);
  return { ...(await Template.build(template, name, { ...SMALL, onBuildLogs, ...options })), log };
}

async function start(t: TestContext, template: string): Promise<Sandbox> {
  const sandbox = await Sandbox.create(template, { timeoutMs: LONG_MS });
  t.after(() => sandbox.kill());
  return sandbox;
}

test("a template on base has sudo and a server, and another inherits from it", async (t) => {
  const site = begin()
    .fromBaseImage()
    .setEnvs({ PORT: "8000" })
    .setWorkdir("app")
    .copy("site", "public")
    .setStartCmd("nc -lk $PORT", waitForPort(8000));
  await build(site, "site", { memoryMB: 512 });
  const child = begin()
    .fromTemplate("site")
    .runCmd(["git init -q --bare /code/$PORT", "sudo touch /made-by-root"])
    .gitClone("/code/8000", "clone");
  await build(child, "child", { memoryMB: 512 });
  const script = `echo $USER $PWD $PORT; nc -z 127.0.0.1 8000 && public/deep/run
    stat -c '%U %N' . public/link clone/.git /made-by-root | tr -d "'"`;
  assert.equal(
    await sh(await start(t, "child"), script),
    "user /home/user/app\nran\nuser .\nuser public/link -> index.html\nuser clone/.git\n" +
      "root /made-by-root\n",
  );
});

// An emulated VM takes long to start the interpreter, and the runtime makes no difference here.
test("a template on the interpreter's runs code", { skip: KEEPS_MEMORY }, async (t) => {
  const template = begin().fromTemplate("code-interpreter-v1").runCmd("echo VALUE = 7 >added.py");
  await build(template, "interpreter", { memoryMB: 1024 });
  const box = await Interpreter.create("interpreter");
  t.after(() => box.kill());
  assert.equal((await box.runCode("import added; added.VALUE")).text, "7");
});

test("copies and the other steps follow E2B's rules", async (t) => {
  const template = small()
    .setUser("other")
    .copy("notes/*.txt", "/etc/texts", { user: "root", mode: 0o600, gzip: false })
    .copyItems([
      { src: "one", dest: "into/" },
      { src: ".", dest: "all" },
    ])
    .rename("all/one", "all/two")
    .remove("all/site", { recursive: true })
    .makeDir("/made", { user: "root" })
    .makeSymlink("into/one", "link")
    .setReadyCmd(waitForFile("link"));
  await build(template, "copies");
  const script = `echo $KEPT $PWD; cat link; echo all/* all/notes/*
    stat -c '%n %U %a' /etc/texts/* into into/one /made`;
  assert.equal(
    await sh(await start(t, "copies"), script),
    "yes /home/other\none\nall/Dockerfile all/notes all/two all/notes/a.txt all/notes/b.md\n" +
      "/etc/texts/a.txt root 600\ninto other 755\ninto/one other 644\n/made root 755\n",
  );
});

test("steps and uploads are cached, unless the cache is skipped", async () => {
  const fromFile = () => begin().fromDockerfile(`${process.env.TEST_CONTEXT}/Dockerfile`);
  const cached = (log: string[]) => log.filter((line) => line === "CACHED").length;
  await build(fromFile(), "cached");
  const again = await build(fromFile(), "cached");
  assert.equal(cached(again.log), 3);
  assert(again.log.some((line) => line.startsWith("Skipping upload")));
  const speaking = () => small().skipCache().runCmd("echo said");
  await build(speaking(), "cached");
  const forced = await build(speaking(), "cached");
  assert.deepEqual([cached(forced.log), forced.log.includes("[stdout] said")], [1, true]);
});

test("each kind of base is found, or pulled with its login", async () => {
  const bases = [
    ...[begin().fromDebianImage(), begin().fromUbuntuImage(), begin().fromFedoraImage()],
    ...[begin().fromAlpineImage(), begin().fromArchImage(), begin().fromPythonImage()],
    ...[begin().fromNodeImage(), begin().fromBunImage()],
    begin().fromGCPRegistry("one.test/private/google", { serviceAccountJSON: {} }),
  ];
  const built = await Promise.all(bases.map((base, index) => build(base, `base${index}`)));
  assert(built.every(({ log }) => log.includes("CACHED")));
  const keys = { accessKeyId: "a", secretAccessKey: "b", region: "c" };
  await assert.rejects(build(begin().fromAWSRegistry("a/b", keys), "aws"), /get-login-password/);
});

test("a failure names its step", async () => {
  const failures: [TemplateClass, string, RegExp][] = [
    [begin().fromImage("one.test/private/locked"), "base", /401/],
    [small().setEnvs({ A: "1" }).runCmd("true", { user: "missing" }), "2", /missing/],
    [small().setStartCmd("echo broken; exit 1", "false"), "finalize", /broken/],
  ];
  for (const [template, step, message] of failures) {
    const info = await Template.buildInBackground(template, "failing", SMALL);
    const reason = await until(async () => (await Template.getBuildStatus(info)).reason);
    assert.equal(reason.step, step);
    assert.match(reason.message, message);
  }
  await assert.rejects(build(failures[0][0], "failing"), BuildError);
  assert.equal(await Template.exists("failing"), false);
});

test("tags are assigned, listed and removed", async () => {
  const { buildId, tags } = await build(small(), "tagged:v1", { tags: ["old"] });
  assert.deepEqual(tags, ["v1", "old"]);
  assert.deepEqual(await Template.assignTags("tagged:v1", "stable"), { buildId, tags: ["stable"] });
  await Template.removeTags("tagged", ["old"]);
  const left = await Template.getTags("tagged");
  assert.deepEqual(left.map((one) => `${one.tag} ${one.buildId}`).sort(), [
    `stable ${buildId}`,
    `v1 ${buildId}`,
  ]);
  assert.equal(await Template.aliasExists("tagged"), true);
  await assert.rejects(Sandbox.create("tagged"), /not found/);
});

test("a snapshot's name moves, and its sandboxes go on from where it was taken", async (t) => {
  await build(small(), "small");
  const box = await start(t, "small");
  const first = await box.createSnapshot({ name: "taken" });
  await sh(box, "echo later >file; sleep 1001 >/dev/null 2>&1 &");
  assert.deepEqual(await Sandbox.createSnapshot(box.sandboxId, { name: "taken" }), first);
  assert.deepEqual(await pages(box.listSnapshots()), [[first]]);
  assert.deepEqual(await pages(Sandbox.listSnapshots({ name: "unknown" })), [[]]);
  await box.kill();
  const report = "echo $(cat file) $(ps | grep -c 'sleep 100[1]')";
  assert.equal(await sh(await start(t, first.snapshotId), report), `later ${+KEEPS_MEMORY}\n`);
  assert.equal(await Sandbox.deleteSnapshot(first.snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(first.snapshotId), false);
});

const NOT_DRIVEN: [RegExp, string][] = [
  [/#(pip|npm|bun|apt)Install$/, "it only words a RUN, which would need a registry of packages"],
  [/#(addMcpServer|beta\w*DevContainer\w*)$/, "it needs a template that only E2B has"],
  [/\.to(JSON|Dockerfile)$/, "it makes no request"],
];

test("every method was driven or has a reason", () => {
  // `Template` has its own copies of the static methods, so those are looked for in this file.
  const source = readFileSync(new URL(import.meta.url), "utf8");
  const left = [...uncalled]
    .filter((name) => /Snapshot|^Template/.test(name))
    .filter((name) => !source.includes(`${name.replace("TemplateBase.", "Template.")}(`));
  const unexplained = left.filter((name) => !NOT_DRIVEN.some(([pattern]) => pattern.test(name)));
  assert.deepEqual(unexplained, []);
});
