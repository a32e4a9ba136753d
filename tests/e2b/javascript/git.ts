import assert from "node:assert/strict";
import { test } from "node:test";

import { sharedSandbox } from "./support.ts";

test("a change goes from one repository to another", async () => {
  const { git, files } = await sharedSandbox();
  const [work, copy, origin] = ["/tmp/work", "/tmp/copy", "/tmp/origin"];
  const upstream = { remote: "origin", branch: "main" };
  await git.configureUser("Ada", "ada@one.test");
  await git.setConfig("pull.rebase", "true");
  assert.equal(await git.getConfig("user.name"), "Ada");
  await git.init(origin, { bare: true, initialBranch: "main" });
  await git.clone(origin, { path: copy });
  await git.init(work, { initialBranch: "main" });
  await git.remoteAdd(work, "origin", origin);
  assert.equal(await git.remoteGet(work, "origin"), origin);

  await files.write(`${work}/a`, "first");
  await git.add(work);
  await git.commit(work, "Add a");
  await git.push(work, upstream);
  await git.pull(copy, upstream);
  assert.equal(await files.read(`${copy}/a`), "first");

  await git.createBranch(work, "side");
  await files.write(`${work}/a`, "second");
  await git.add(work);
  await git.reset(work);
  const { currentBranch, unstagedCount, stagedCount } = await git.status(work);
  assert.deepEqual([currentBranch, unstagedCount, stagedCount], ["side", 1, 0]);
  await git.restore(work, { paths: ["a"] });
  assert.equal(await files.read(`${work}/a`), "first");
  await git.checkoutBranch(work, "main");
  await git.deleteBranch(work, "side");
  assert.deepEqual((await git.branches(work)).branches, ["main"]);

  await git.dangerouslyAuthenticate({ username: "ada", password: "word", host: "one.test" });
  assert.equal(await files.read(".git-credentials"), "https://ada:word@one.test\n");
});
