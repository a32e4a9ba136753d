/** The API's objects, as far as Firsthand adds to them. Times are milliseconds since 1970. */

/** `guest-kernel` if the disk, or any of its ancestors, was written in a VM. */
export type Writer = "host-kernel" | "guest-kernel";
/** `frozen` only if the host itself froze the filesystem. */
export type Consistency = "frozen" | "crash";

/** The host measured or chose every field. */
export interface SnapshotRecord {
  id: string;
  status: "created" | "deleted" | "failed";
  sourceSessionId: string;
  sourceSandboxName: string;
  parentId?: string;
  storageUrl: string;
  /** `fsverity-sha256:<hex>`, of the raw disk. */
  checksum: string;
  sizeBytes: number;
  diskSize: number;
  /** The id of the image. */
  baseImage: string;
  writer: Writer;
  consistency: Consistency;
  createdAt: number;
  expiresAt?: number;
}

export interface CommandRecord {
  id: string;
  sessionId: string;
  name: string;
  args: string[];
  cwd: string;
  startedAt: number;
  durationMs?: number;
  exitCode: number | null;
  /** The fields that are only the guest's word. */
  guestReported: string[];
  /** Present only where the host itself ended the command. */
  terminatedBy?: "timeout" | "kill" | "stop" | "memory";
  /** The kills for lack of memory that the host's kernel made in the sandbox while it ran. */
  oomKills?: number;
}

export interface Verification {
  verified: true;
  checksum: string;
  blocks: number;
}

/** A DSSE envelope around an in-toto statement. */
export interface Envelope {
  payloadType: string;
  payload: string;
  signatures: { keyid: string; sig: string }[];
}

export interface PublicKey {
  keyid: string;
  algorithm: "ed25519";
  /** PEM. */
  publicKey: string;
  current: boolean;
}

export interface Statement<Predicate> {
  _type: string;
  subject: { name: string; digest: Record<string, string> }[];
  predicateType: string;
  predicate: Predicate;
}

/** What the host signs about a snapshot. */
export interface SignedSnapshot {
  formatVersion: number;
  /** The project's id. */
  owner: string;
  id: string;
  parent: string | null;
  source: { sandboxId: string | null; sandboxName: string | null; sessionId: string | null };
  image: { id: string; checksum: string | null };
  storageUrl: string;
  checksum: string;
  sizeBytes: number;
  diskBytes: number;
  writer: Writer;
  consistency: Consistency;
  createdAt: number;
  keyId: string;
}

/** A value that leaves a sandbox. */
export interface BoundaryField {
  name: string;
  kind: "boundary value" | "claim" | "telemetry";
  /** The way by which it leaves. */
  path: string;
  goesTo: string;
  readBy: string;
  /** In the words of an audit ledger, as is `guard`. */
  usedFor: string[];
  guard: string;
  protection: string;
  /** The test that shows the protection. */
  test: string;
}

/** What this package needs of the SDK's Sandbox, from version 2 on. */
export interface SandboxHandle {
  readonly name: string;
  readonly routes: readonly { port: number; url: string }[];
  currentSession(): { readonly sessionId: string };
}

/** A Sandbox of SDK 1 has no name, and its id is a session's. */
export type SessionHandle = Pick<SandboxHandle, "currentSession"> | { readonly sandboxId: string };
