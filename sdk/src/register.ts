/**
 * `node --import firsthand-sdk/register`: points unchanged code, and Vercel's `sandbox` command,
 * at FIRSTHAND_URL with FIRSTHAND_TOKEN. The addresses of exposed ports are carried there too.
 * Other requests of the process are left alone.
 */
import Module from "node:module";

import { ExposedPorts, resolveLocalhostSubdomains } from "./ports.js";
import { type Fetch, type StandIn, type Target, parseDaemonUrl, reroute } from "./reroute.js";

const YEAR_2100 = 4_102_444_800;

/** The SDK takes credentials from the environment only as a JWT, and checks no signature. */
function makeStandInToken(): string {
  const claims = { owner_id: "team_firsthand", project_id: "prj_firsthand", exp: YEAR_2100 };
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  return `${encode({ alg: "none" })}.${encode(claims)}.firsthand`;
}

function readStandIn(token: string): StandIn {
  try {
    const payload = Buffer.from(token.split(".")[1] ?? "", "base64url").toString();
    const claims = JSON.parse(payload) as { owner_id: string; project_id: string };
    return { token, teamId: claims.owner_id, projectId: claims.project_id };
  } catch (cause) {
    throw new Error("Firsthand: VERCEL_OIDC_TOKEN is not a JWT; unset it", { cause });
  }
}

/** The global object, or a copy of undici. */
interface Client {
  fetch: Fetch;
  WebSocket?: typeof WebSocket;
}

function rerouteClient(client: Client, target: Target, ports: ExposedPorts): void {
  client.fetch = reroute(target, ports.learningFrom(client.fetch), ports.wrapFetch(client.fetch));
  client.WebSocket &&= ports.wrapWebSocket(client.WebSocket);
}

/** SDK 5 never calls the global fetch: it brings a copy of undici, and calls that one's. */
function rerouteEveryUndici(target: Target, ports: ExposedPorts): void {
  const loader = Module as unknown as { _load: (...args: unknown[]) => unknown };
  const load = loader._load;
  const rerouted = new WeakSet<object>();
  loader._load = function (...args) {
    const loaded = load.apply(this, args);
    if (isUndici(loaded) && !rerouted.has(loaded)) {
      rerouted.add(loaded);
      rerouteClient(loaded, target, ports);
    }
    return loaded;
  };
}

function isUndici(loaded: unknown): loaded is Client {
  const has = (name: string) => Object.getOwnPropertyDescriptor(loaded, name)?.writable === true;
  return (
    typeof loaded === "object" && loaded !== null && has("setGlobalDispatcher") && has("fetch")
  );
}

const { env } = process;
const url = parseDaemonUrl(env.FIRSTHAND_URL);
// A real token of Vercel's stays, since the application may need it for other services.
const standIn = readStandIn((env.VERCEL_OIDC_TOKEN ||= makeStandInToken()));
const target = { url, token: env.FIRSTHAND_TOKEN || undefined, standIn };

env.VERCEL_TELEMETRY_DISABLED ??= "1";
env.SANDBOX_SKIP_VERSION_CHECK ??= "1";

const ports = new ExposedPorts();
rerouteClient(globalThis, target, ports);
rerouteEveryUndici(target, ports);
ports.patchHttps();
resolveLocalhostSubdomains();
