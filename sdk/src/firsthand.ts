import { AttestationError, verifyAttestation } from "./attestation.js";
import {
  type Change,
  type CleanRun,
  type CleanRunOptions,
  type DiffOptions,
  type ImportOptions,
  RECEIPT_TYPE,
  type Receipt,
  type RunLine,
  RunResults,
  parseChange,
  records,
} from "./clean-runs.js";
import {
  type BuildLine,
  type BuildOptions,
  type ConfigChanges,
  type Image,
  type PullOptions,
  buildBody,
} from "./images.js";
import { type Fetch, type StandIn, parseDaemonUrl, reroute } from "./reroute.js";
import type {
  BoundaryField,
  CommandRecord,
  Envelope,
  PublicKey,
  SandboxHandle,
  SessionHandle,
  SignedSnapshot,
  SnapshotRecord,
  Verification,
} from "./types.js";

export interface FirsthandOptions {
  /** Default: FIRSTHAND_URL. */
  url?: string;
  /** A project's token, of either shape. Default: FIRSTHAND_TOKEN. */
  token?: string;
}

/** To spread into each static call of the SDK, whose types would not accept an interface. */
export type SandboxOptions = { token: string; teamId: string; projectId: string; fetch: Fetch };

export class FirsthandError extends Error {
  override readonly name = "FirsthandError";

  constructor(
    readonly status: number,
    /** The API's own, such as `not_found` or `snapshot_damaged`. */
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const STAND_IN: StandIn = { token: "firsthand", teamId: "firsthand", projectId: "firsthand" };

const escape = encodeURIComponent;
const snapshotPath = (id: string) => `/v2/sandboxes/snapshots/${escape(id)}`;
const imagePath = (name: string) => `/v1/image?name=${escape(name)}`;

function sessionPath(sandbox: SessionHandle): string {
  const id = "currentSession" in sandbox ? sandbox.currentSession().sessionId : sandbox.sandboxId;
  return `/v2/sandboxes/sessions/${escape(id)}`;
}

function query(options: object): string {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return given.map(([key, value]) => `${key}=${escape(String(value))}`).join("&");
}

const refuse: Fetch = async (input) => {
  const { origin } = new URL(input instanceof Request ? input.url : input);
  throw new Error(`Firsthand: refusing a request to ${origin}, which is not the daemon`);
};

async function followBuild(response: Response, onEvent: PullOptions["onEvent"]): Promise<Image> {
  for await (const text of records(response, "\n")) {
    const line = JSON.parse(text) as BuildLine;
    if ("image" in line) return line.image;
    if (line.stream === "error") {
      throw new FirsthandError(response.status, line.data.code, line.data.message);
    }
    onEvent?.(line);
  }
  throw new Error("Firsthand: the answer ended before the build did");
}

/** The URL of an exposed port. The SDK's own `domain()` always names a host of Vercel's. */
export function domain(sandbox: Pick<SandboxHandle, "routes">, port: number): string {
  const route = sandbox.routes.find((candidate) => candidate.port === port);
  if (!route) throw new Error(`Firsthand: port ${port} is not exposed; list it under "ports"`);
  return route.url;
}

/** One project at one daemon. */
export class Firsthand {
  readonly url: string;
  /** For the SDK's `fetch` option. It talks to the daemon, and refuses every other host. */
  readonly fetch: Fetch;
  readonly #hasToken: boolean;

  constructor(options: FirsthandOptions = {}) {
    const token = options.token ?? process.env.FIRSTHAND_TOKEN;
    this.url = parseDaemonUrl(options.url ?? process.env.FIRSTHAND_URL);
    this.#hasToken = Boolean(token);
    const send: Fetch = (input, init) => globalThis.fetch(input, init);
    this.fetch = reroute({ url: this.url, token, standIn: STAND_IN }, send, refuse);
  }

  /** `Sandbox.create({ ...firsthand.options, name })`. The SDK never sees the real token. */
  get options(): SandboxOptions {
    if (!this.#hasToken) {
      throw new Error("Firsthand: no token was given, and FIRSTHAND_TOKEN is not set");
    }
    return { ...STAND_IN, fetch: this.fetch };
  }

  /** Any call of the API. Throws a FirsthandError unless it succeeds; never retries. */
  async request<Reply>(method: string, path: string, body?: object): Promise<Reply> {
    const response = await this.#send(path, { method, body: body && JSON.stringify(body) });
    return (await response.json()) as Reply;
  }

  async #send(path: string, init: RequestInit = {}, type = "application/json"): Promise<Response> {
    const response = await this.fetch(this.url + path, {
      ...init,
      headers: { authorization: `Bearer ${STAND_IN.token}`, "content-type": type },
    });
    if (response.ok) return response;
    const reply = (await response.json().catch(() => ({}))) as { error?: Record<string, string> };
    const { code = "unknown", message = `status ${response.status}` } = reply.error ?? {};
    throw new FirsthandError(response.status, code, message);
  }

  /** Snapshots a running sandbox and, unlike the SDK's `snapshot()`, leaves it running. */
  async liveSnapshot(
    sandbox: SessionHandle,
    options: { expiration?: number } = {},
  ): Promise<SnapshotRecord> {
    const path = `${sessionPath(sandbox)}/snapshot`;
    const body = { ...options, keepRunning: true };
    return (await this.request<{ snapshot: SnapshotRecord }>("POST", path, body)).snapshot;
  }

  /**
   * Forks a sandbox with its files as they are now, and returns the name for `Sandbox.get`.
   * `fields` are those of the API's fork, such as `name`, `tags` or `timeout`.
   */
  async liveFork(
    source: Pick<SandboxHandle, "name">,
    fields: Record<string, unknown> = {},
  ): Promise<string> {
    const path = `/v2/sandboxes/${escape(source.name)}/fork`;
    const body = { ...fields, live: true };
    return (await this.request<{ sandbox: { name: string } }>("POST", path, body)).sandbox.name;
  }

  async getSnapshot(id: string): Promise<SnapshotRecord> {
    return (await this.request<{ snapshot: SnapshotRecord }>("GET", snapshotPath(id))).snapshot;
  }

  /** Has the daemon check every block. A damaged snapshot throws `snapshot_damaged`. */
  verifySnapshot(id: string): Promise<Verification> {
    return this.request("POST", `${snapshotPath(id)}/verify`);
  }

  getAttestation(id: string): Promise<Envelope> {
    return this.request("GET", `${snapshotPath(id)}/attestation`);
  }

  async getKeys(): Promise<PublicKey[]> {
    return (await this.request<{ keys: PublicKey[] }>("GET", "/v1/keys")).keys;
  }

  /** A snapshot's signed record, checked against `keys`, or else those that the daemon names. */
  async getSignedSnapshot(id: string, keys?: readonly PublicKey[]): Promise<SignedSnapshot> {
    const envelope = await this.getAttestation(id);
    const { predicate } = verifyAttestation<SignedSnapshot>(
      envelope,
      keys ?? (await this.getKeys()),
    );
    if (predicate.id !== id) throw new AttestationError(`the record is not about ${id}`);
    return predicate;
  }

  /**
   * Runs one command on a trusted disk, with only the named paths of other snapshots. The receipt
   * is checked against `keys`, or else those that the daemon names.
   */
  async cleanRun(options: CleanRunOptions, keys?: readonly PublicKey[]): Promise<CleanRun> {
    const { stdin, signal, ...fields } = options;
    const input = stdin === undefined ? undefined : Buffer.from(stdin).toString("base64");
    const body = JSON.stringify({ ...fields, stdin: input, outputEncoding: "base64" });
    const response = await this.#send("/v1/runs", { method: "POST", body, signal });
    const results = new RunResults();
    for await (const text of records(response, "\n")) {
      const line = JSON.parse(text) as RunLine;
      if ("receipt" in line) {
        const statement = verifyAttestation<Receipt>(line.receipt, keys ?? (await this.getKeys()));
        const { predicateType, predicate: receipt } = statement;
        if (predicateType !== RECEIPT_TYPE || receipt.sessionId !== line.command.sessionId) {
          throw new AttestationError("the receipt is not about this run");
        }
        if (receipt.hostReceived && !results.matches(receipt.hostReceived)) {
          throw new AttestationError("the output is not what the receipt says the host received");
        }
        const text = { stdout: results.text("stdout"), stderr: results.text("stderr") };
        const { outputs } = results;
        return { ...text, outputs, command: line.command, receipt, envelope: line.receipt };
      }
      if (line.stream === "error") {
        throw new FirsthandError(response.status, line.data.code, line.data.message);
      }
      results.add(line);
    }
    throw new Error("Firsthand: the answer ended before the run did");
  }

  /** One file of a snapshot, as the body of a Response. No program from the snapshot runs. */
  readSnapshotFile(id: string, path: string): Promise<Response> {
    return this.#send(`${snapshotPath(id)}/file?${query({ path })}`);
  }

  /** The same for a tar archive of a file or a directory. Its names and links are untrusted. */
  readSnapshotArchive(id: string, path: string): Promise<Response> {
    return this.#send(`${snapshotPath(id)}/archive?${query({ path })}`);
  }

  /** The same for a path in a running sandbox, without what the patterns match. */
  readArchive(sandbox: SessionHandle, path: string, exclude: string[] = []): Promise<Response> {
    const body = JSON.stringify({ path, exclude });
    return this.#send(`${sessionPath(sandbox)}/fs/archive`, { method: "POST", body });
  }

  /** The paths at which a snapshot differs from an earlier disk, as a reader reports them. */
  async diffSnapshot(id: string, options: DiffOptions = {}): Promise<Change[]> {
    const response = await this.#send(`${snapshotPath(id)}/diff?${query(options)}`);
    const changes = [];
    for await (const record of records(response, "\0")) changes.push(parseChange(record));
    return changes;
  }

  /** Has a guest unpack a tar archive, and keeps its disk as a snapshot. */
  async importSnapshot(
    archive: Uint8Array | Blob,
    options: ImportOptions = {},
  ): Promise<SnapshotRecord> {
    const path = `${snapshotPath("import")}?${query(options)}`;
    const response = await this.#send(path, { method: "POST", body: archive }, "application/x-tar");
    return ((await response.json()) as { snapshot: SnapshotRecord }).snapshot;
  }

  /** Builds one of the project's images from a Dockerfile. A failed step throws `build_failed`. */
  async buildImage({ onEvent, signal, ...options }: BuildOptions): Promise<Image> {
    const init = {
      method: "POST",
      body: await buildBody(options),
      duplex: "half",
      signal,
    } as const;
    const response = await this.#send("/v1/images/build", init, "application/octet-stream");
    return followBuild(response, onEvent);
  }

  /** Makes a registry's image one of the project's, by default under the same name. */
  async pullImage(reference: string, options: PullOptions = {}): Promise<Image> {
    const { onEvent, signal, ...fields } = options;
    const init = { method: "POST", body: JSON.stringify({ ...fields, reference }), signal };
    return followBuild(await this.#send("/v1/images/pull", init), onEvent);
  }

  /** Gives a name to a snapshot, or another name to one of the project's images. */
  async tagImage(
    name: string,
    source: { snapshotId: string } | { image: string },
    config?: ConfigChanges,
  ): Promise<Image> {
    const body = { ...source, config };
    return (await this.request<{ image: Image }>("PUT", imagePath(name), body)).image;
  }

  async getImage(name: string): Promise<Image> {
    return (await this.request<{ image: Image }>("GET", imagePath(name))).image;
  }

  /** All of the project's own images, by name. */
  async listImages(): Promise<Image[]> {
    type Page = { images: Image[]; pagination: { next: string | null } };
    const images = [];
    let cursor: string | undefined;
    do {
      const path = `/v1/images?${query({ limit: 1000, sortOrder: "asc", cursor })}`;
      const page = await this.request<Page>("GET", path);
      images.push(...page.images);
      cursor = page.pagination.next ?? undefined;
    } while (cursor);
    return images;
  }

  /** Removes the name. Sandboxes that were made from the image go on working. */
  async deleteImage(name: string): Promise<void> {
    await this.request("DELETE", imagePath(name));
  }

  /** A command of the sandbox's current session, with `guestReported` and `terminatedBy`. */
  async getCommand(sandbox: SessionHandle, commandId: string): Promise<CommandRecord> {
    const path = `${sessionPath(sandbox)}/cmd/${escape(commandId)}`;
    return (await this.request<{ command: CommandRecord }>("GET", path)).command;
  }

  /** Every value that leaves a sandbox, with its kind and its guard. */
  async getBoundary(): Promise<BoundaryField[]> {
    return (await this.request<{ fields: BoundaryField[] }>("GET", "/v1/boundary")).fields;
  }
}
