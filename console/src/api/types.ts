// What the console reads of the API's objects. docs/openapi.yaml has them whole.

/** An object some of whose fields are only the guest's word. */
export interface Labelled {
  guestReported: string[];
}

export interface Identity {
  admin: boolean;
  readOnly: boolean;
  expiresAt: number;
  project?: { id: string; name: string };
  version: string;
}

export interface Usage {
  measuredAt: number;
  cpuMs: number;
  cpuPercent: number;
  memoryBytes: number;
  cacheBytes: number;
  oomKills: number;
  diskBytes: number;
  ingressBytes: number;
  egressBytes: number;
}

export interface LiveSession {
  id: string;
  sandbox: string;
  projectId: string;
  vcpus: number;
  memory: number;
  usage?: Usage;
}

export interface Policy {
  mode: "allow-all" | "deny-all" | "custom";
  allowedDomains?: string[];
  allowedCIDRs?: string[];
  deniedCIDRs?: string[];
  secrets?: string[];
}

export interface Sandbox {
  name: string;
  status: string;
  persistent: boolean;
  sealed?: true;
  stoppedByOperator?: true;
  wakeOnVisit?: boolean;
  currentSessionId: string;
  currentSnapshotId?: string;
  image: string;
  vcpus: number;
  memory: number;
  tags?: Record<string, string>;
  mounts?: Record<string, { drive: string; mode: string }>;
  networkPolicy?: Policy;
  createdAt: number;
  statusUpdatedAt: number;
  totalDurationMs: number;
  totalActiveCpuDurationMs: number;
  totalIngressBytes: number;
  totalEgressBytes: number;
  /** The operator's routes add these. */
  project?: string;
  projectId?: string;
  host?: string;
}

export interface Session {
  id: string;
  status: string;
  stopReason?: string;
  vcpus: number;
  memory: number;
  timeout: number;
  networkPolicy?: Policy;
  createdAt: number;
  startedAt?: number;
  duration?: number;
  activeCpuDurationMs?: number;
  usage?: Usage;
}

export interface Port {
  url: string;
  port: number;
  private?: true;
  token?: string;
}

export interface Envelope {
  sandbox: Sandbox;
  session: Session;
  routes?: Port[];
}

export interface Command extends Labelled {
  id: string;
  name: string;
  args: string[];
  cwd: string;
  startedAt: number;
  durationMs?: number;
  exitCode: number | null;
  terminatedBy?: string;
  oomKills?: number;
  outputTruncated?: boolean;
  lost?: true;
}

export type OutputLine =
  | { stream: "stdout" | "stderr"; data: string }
  | { stream: "error"; data: { code: string; message: string } };

export interface NetworkEvent extends Labelled {
  at: number;
  type: string;
  outcome: string;
  name?: string;
  protocol?: string;
  address?: string;
  port?: number;
  method?: string;
  path?: string;
  status?: number;
  secrets?: string;
  reason?: string;
}

export interface Snapshot {
  id: string;
  status: "created" | "deleted" | "failed";
  creationMethod?: string;
  parentId?: string;
  sourceSandboxName?: string;
  checksum?: string;
  sizeBytes: number;
  diskSize?: number;
  writer?: string;
  consistency?: string;
  processes?: true;
  memorySizeBytes?: number;
  createdAt: number;
  expiresAt?: number;
}

export interface Attestation {
  payload: string;
  signatures: { keyid: string; sig: string }[];
}

export interface Image {
  id: string;
  name: string;
  snapshotId?: string;
  checksum: string;
  diskSize: number;
  config?: { user?: string; workdir?: string; pulledFrom?: string };
  createdAt: number;
}

export interface Build {
  id: string;
  name: string;
  kind: string;
  images: string[];
  status: string;
  createdAt: number;
  updatedAt: number;
}

export interface Drive {
  id: string;
  name: string;
  sizeBytes: number;
  maxSizeBytes: number;
  parentDriveId?: string;
  currentSandboxName?: string;
  updatedAt: number;
}

export interface Secret {
  name: string;
  domains: string[];
  header: string;
  updatedAt: number;
}

export interface ActivityEntry {
  id: string;
  at: number;
  actor: string;
  action: string;
  object?: string;
  times?: number;
}

export interface Project {
  id: string;
  name: string;
  sandboxes: number;
  storedBytes: number;
  createdAt: number;
  limits?: Record<string, number>;
  usage?: Record<string, number>;
}

export interface MeterRow {
  from: number;
  to: number;
  tag?: string | null;
  project?: string;
  projectId?: string;
  cpuMs: number;
  vcpuMs: number;
  memoryMibMs: number;
  storedBytes: number;
  storedByteHours: number;
  ingressBytes: number;
  egressBytes: number;
  sessions: number;
}

export interface Host {
  id: string;
  address: string;
  runtime: string;
  status: string;
  sandboxes: number;
  maxSandboxes: number;
  memory: number;
  maxMemory: number;
  seenAt: number;
}

export interface LifecycleEvent {
  type: string;
  sandbox: string;
}
