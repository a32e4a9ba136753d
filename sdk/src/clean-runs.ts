/** Clean runs and the files in snapshots: their types, and the decoding of their answers. */

import { createHash } from "node:crypto";

import type { CommandRecord, Envelope } from "./types.js";

export const RECEIPT_TYPE = "urn:firsthand:clean-run";

export interface Copy {
  snapshotId: string;
  /** Absolute, and free of symbolic links. */
  path: string;
  /** What it replaces in the clean sandbox. Default: `path`. */
  target?: string;
  /** Patterns, such as ".venv". The base keeps what it has at those paths. */
  exclude?: string[];
}

/** A file, or a directory as a tar archive, to fetch once the command has ended. */
export interface OutputRequest {
  /** Absolute, or from the command's directory. */
  path: string;
  exclude?: string[];
}

/** Its bytes are the guest's word. */
export type Output = { type: "file" | "archive"; bytes: Uint8Array } | { error: string };

/** What the host received. The guest chose those bytes, so nothing says that they are true. */
export interface Received {
  /** `sha256:<hex>`. */
  digest: string;
  bytes: number;
}

export interface CleanRunOptions {
  /** The trusted base. Without it, `image` or else the default image. */
  snapshotId?: string;
  image?: string;
  copyFrom?: Copy[];
  outputs?: OutputRequest[];
  /** Puts `hostReceived` in the receipt. */
  digests?: boolean;
  command: string;
  args?: string[];
  cwd?: string;
  env?: Record<string, string>;
  sudo?: boolean;
  /** At most 1 MiB. */
  stdin?: string | Uint8Array;
  /** For the command, in milliseconds. */
  timeout?: number;
  resources?: { vcpus?: number; memory?: number };
  /** As the API takes it, such as `{ mode: "deny-all" }`. */
  networkPolicy?: Record<string, unknown>;
  noSudo?: boolean;
  tags?: Record<string, string>;
  /** Aborting ends the run. */
  signal?: AbortSignal;
}

/** What the host signs about a clean run. */
export interface Receipt {
  formatVersion: number;
  owner: string;
  sessionId: string;
  base: { id: string; checksum: string };
  copies: (Copy & { target: string; checksum: string })[];
  command: {
    name: string;
    args: string[];
    cwd: string;
    env: Record<string, string>;
    sudo: boolean;
    /** `sha256:<hex>`. */
    stdin: string | null;
  };
  limits: { vcpus: number; memory: number; timeout: number };
  policy: { network: Record<string, unknown>; noSudo: boolean };
  runtime: { name: "vm" | "container"; hardwareIsolation: boolean };
  requestedAt: number;
  startedAt: number;
  endedAt: number;
  terminatedBy: "timeout" | "stop" | null;
  /** Submitted code can exit with 0, so score its output and not this. */
  guestReported: { exitCode: number | null };
  /** Only with `digests`. They have been checked against the bytes that arrived here. */
  hostReceived?: {
    stdout: Received;
    stderr: Received;
    truncated: boolean;
    outputs: (OutputRequest & (({ type: "file" | "archive" } & Received) | { digest: null }))[];
  };
  keyId: string;
}

export interface CleanRun {
  /** These two are the guest's word. */
  stdout: string;
  stderr: string;
  /** In the order of the request. */
  outputs: Output[];
  command: CommandRecord;
  /** Its signature has been checked. */
  receipt: Receipt;
  /** The same as it was signed, to keep or to show to others. */
  envelope: Envelope;
}

export type RunLine =
  | { stream: "stdout" | "stderr"; data: string }
  | { stream: "output"; index: number; type: "file" | "archive"; data: string }
  | { stream: "output"; index: number; type: "file" | "archive"; end: true; error?: string }
  | { stream: "error"; data: { code: string; message: string } }
  | { command: CommandRecord; receipt: Envelope };

/** Gathers the lines of a run whose output comes as base64. */
export class RunResults {
  readonly #pieces = { stdout: [] as Buffer[], stderr: [] as Buffer[], output: [] as Buffer[] };
  readonly outputs: Output[] = [];

  add(line: Extract<RunLine, { stream: "stdout" | "stderr" | "output" }>): void {
    if ("data" in line) {
      this.#pieces[line.stream].push(Buffer.from(line.data, "base64"));
      return;
    }
    const bytes = Buffer.concat(this.#pieces.output.splice(0));
    this.outputs.push(line.error ? { error: line.error } : { type: line.type, bytes });
  }

  text(stream: "stdout" | "stderr"): string {
    return Buffer.concat(this.#pieces[stream]).toString();
  }

  /** Only the notice that ends a truncated standard error lies outside the digests. */
  matches({ stdout, stderr, truncated, outputs }: NonNullable<Receipt["hostReceived"]>): boolean {
    const digest = (bytes: Uint8Array) =>
      `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
    const errors = Buffer.concat(this.#pieces.stderr);
    return (
      digest(Buffer.concat(this.#pieces.stdout)) === stdout.digest &&
      digest(truncated ? errors.subarray(0, stderr.bytes) : errors) === stderr.digest &&
      outputs.length === this.outputs.length &&
      this.outputs.every(
        (output, i) => outputs[i]?.digest === ("bytes" in output ? digest(output.bytes) : null),
      )
    );
  }
}

export interface Change {
  change: "added" | "deleted" | "modified";
  path: string;
}

export interface DiffOptions {
  /** A snapshot's id, or "image". Default: the parent, or the image if there is none. */
  from?: string;
  path?: string;
  /** Trusts sizes and times, which root in a sandbox can forge. */
  quick?: boolean;
}

export interface ImportOptions {
  image?: string;
  /** Unpack on top of this snapshot. */
  snapshotId?: string;
  directory?: string;
  sudo?: boolean;
  expiration?: number;
}

/** The text between one `terminator` and the next. Fails if the last record is unfinished. */
export async function* records(response: Response, terminator: string): AsyncGenerator<string> {
  let unfinished = "";
  for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const pieces = (unfinished + text).split(terminator);
    unfinished = pieces.pop() ?? "";
    yield* pieces.filter(Boolean);
  }
  if (unfinished) throw new Error("Firsthand: the answer ends in the middle of a record");
}

const CHANGES = new Map<string, Change["change"]>([
  ["A /", "added"],
  ["D /", "deleted"],
  ["M /", "modified"],
]);

export function parseChange(record: string): Change {
  const change = CHANGES.get(record.slice(0, 3));
  if (!change) throw new Error("Firsthand: the reader's list of changes is malformed");
  return { change, path: record.slice(2) };
}
