/** A project's own images: their types, and the body of a build's request. */

import { createReadStream, existsSync } from "node:fs";
import { lstat, readFile, readdir, readlink } from "node:fs/promises";
import { join } from "node:path";

import { IgnoreRules } from "./dockerignore.js";

export interface ImageConfig {
  env?: Record<string, string>;
  user?: string;
  workdir?: string;
  /** Each is a script for `sh -c`, or a program and its arguments. */
  start?: string | string[];
  ready?: string | string[];
  /** The rest is what a Dockerfile said, for later builds and for people to read. */
  entrypoint?: string[];
  cmd?: string[];
  shell?: string[];
  labels?: Record<string, string>;
  ports?: string[];
  volumes?: string[];
  stopSignal?: string;
  author?: string;
  onBuild?: string[];
  pulledFrom?: string;
}

/** Null removes a setting, and `env` and `labels` are merged. */
export type ConfigChanges = { [Key in keyof ImageConfig]?: ImageConfig[Key] | null };

export interface Image {
  id: string;
  /** For `Sandbox.create({ image })`. */
  name: string;
  snapshotId: string;
  checksum: string;
  diskSize: number;
  config: ImageConfig;
  createdAt: number;
}

export type BuildEvent =
  | { stream: "step"; line: number; data: string }
  /** The step before came from the cache. */
  | { stream: "cached" }
  | { stream: "note"; data: string }
  /** These two are the guest's word. */
  | { stream: "stdout" | "stderr"; data: string };

export type BuildLine =
  BuildEvent | { stream: "error"; data: { code: string; message: string } } | { image: Image };

export interface PullOptions {
  name?: string;
  /** By `HOST[:PORT]`, where Docker Hub is `docker.io`. Each login goes only to its own. */
  registries?: Record<string, { username?: string; password?: string; insecure?: boolean }>;
  config?: ConfigChanges;
  /** As the API takes it, such as `{ mode: "deny-all" }`. */
  networkPolicy?: Record<string, unknown>;
  resources?: { vcpus?: number; memory?: number };
  /** For all of it, in milliseconds. */
  timeout?: number;
  diskSize?: number;
  onEvent?: (event: BuildEvent) => void;
  /** Aborting cancels it. */
  signal?: AbortSignal;
}

export interface BuildOptions extends PullOptions {
  name: string;
  /** A directory, which is sent without what its .dockerignore lists. Default: no files. */
  context?: string;
  /** The Dockerfile's text. Default: that of `file`. */
  dockerfile?: string;
  /** The Dockerfile's path. Default: `Dockerfile` in the context. */
  file?: string;
  target?: string;
  buildArgs?: Record<string, string>;
  secrets?: Record<string, string | Uint8Array>;
  noCache?: boolean;
  /** Asks the registry again for bases that were pulled. */
  pull?: boolean;
}

interface ContextEntry {
  path: string;
  type: "file" | "directory" | "symlink";
  mode: number;
  mtime: number;
  size?: number;
  target?: string;
}

async function readText(path: string): Promise<string> {
  const bytes = await readFile(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`Firsthand: ${path} is not UTF-8 text; save it as UTF-8`);
  }
}

/** Links are not followed, and devices, pipes and sockets are left out. */
async function* list(root: string, rules: IgnoreRules, within = ""): AsyncGenerator<ContextEntry> {
  for (const name of await readdir(join(root, within))) {
    const path = within + name;
    const isExcluded = rules.excludes(path);
    if (isExcluded && !rules.reachInto(path)) continue;
    const about = await lstat(join(root, path));
    const mtime = Math.min(Math.max(Math.floor(about.mtimeMs / 1000), 0), 2 ** 32 - 1);
    const entry = { path, mode: about.mode & 0o7777, mtime };
    if (about.isDirectory()) {
      let isWanted = !isExcluded;
      for await (const inner of list(root, rules, `${path}/`)) {
        isWanted = true;
        yield inner;
      }
      if (isWanted) yield { ...entry, type: "directory" };
    } else if (!isExcluded && about.isSymbolicLink()) {
      yield { ...entry, type: "symlink", target: await readlink(join(root, path)) };
    } else if (!isExcluded && about.isFile()) {
      yield { ...entry, type: "file", size: about.size };
    }
  }
}

const jsonLine = (value: object) => Buffer.from(`${JSON.stringify(value)}\n`);

async function* pieces(options: object, root: string, entries: ContextEntry[]) {
  yield jsonLine(options);
  for (const entry of entries) {
    yield jsonLine(entry);
    let left = entry.size ?? 0;
    if (left === 0) continue;
    const content: AsyncIterable<Buffer> = createReadStream(join(root, entry.path), {
      end: left - 1,
    });
    for await (const piece of content) {
      left -= piece.length;
      yield piece;
    }
    if (left) throw new Error(`Firsthand: ${entry.path} shrank while it was sent`);
  }
}

/** Lists the context first, so that a file that is missing fails before anything is sent. */
export async function buildBody(
  options: Omit<BuildOptions, "onEvent" | "signal">,
): Promise<AsyncIterable<Uint8Array>> {
  const { context, file = join(context ?? ".", "Dockerfile"), secrets = {}, ...fields } = options;
  const dockerfile = fields.dockerfile ?? (await readText(file));
  const entries: ContextEntry[] = [];
  if (context !== undefined) {
    const ignored = [`${file}.dockerignore`, join(context, ".dockerignore")].find(existsSync);
    const rules = new IgnoreRules(ignored ? await readText(ignored) : "");
    for await (const entry of list(context, rules)) entries.push(entry);
  }
  const encoded = Object.entries(secrets).map(
    ([id, value]) => [id, Buffer.from(value).toString("base64")] as const,
  );
  return pieces(
    { ...fields, dockerfile, secrets: Object.fromEntries(encoded) },
    context ?? "",
    entries,
  );
}
