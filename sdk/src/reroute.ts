/**
 * Turns the Vercel SDK's requests into requests to a Firsthand daemon.
 *
 * The SDK is given a stand-in, and the real token is put in here, only on the way to the daemon.
 * So no path through the SDK (a refresh, a deserialised object, a forgotten option) can leak it.
 */

export type Fetch = typeof globalThis.fetch;

/** Credentials that the SDK holds, and that stand for the daemon's real token. */
export interface StandIn {
  token: string;
  teamId: string;
  projectId: string;
}

export interface Target {
  /** With no slash at its end. */
  url: string;
  token: string | undefined;
  standIn: StandIn;
}

const SANDBOX_API = /^\/(v[123]\/sandboxes|v1\/drives)(\/|$)/;
const PROJECT_IN_BODY = /\/(v[123]\/sandboxes|(v1|v2\/sandboxes)\/drives\/[^/]+)$/;

export function parseDaemonUrl(url: string | undefined): string {
  if (!url) throw new Error("Firsthand: no URL was given, and FIRSTHAND_URL is not set");
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    throw new Error(`Firsthand: "${url}" is not an http:// or https:// URL`);
  }
  return new URL(url).href.replace(/\/+$/, "");
}

/** Where at the daemon a request belongs; undefined if it is for somebody else. */
function locate(target: Target, url: URL): URL | undefined {
  if (url.href.startsWith(`${target.url}/`)) return url;
  // Vercel's CLI checks a shell's host over https, on the default port.
  if (url.href === `https://${new URL(target.url).hostname}/health`) {
    return new URL(`${target.url}/health`);
  }
  const isOldBase = url.host === "vercel.com" && url.pathname.startsWith("/api/");
  const path = isOldBase ? url.pathname.slice("/api".length) : url.pathname;
  const isSandboxApi = (isOldBase || url.host === "api.vercel.com") && SANDBOX_API.test(path);
  return isSandboxApi ? new URL(target.url + path + url.search) : undefined;
}

/** The daemon knows the project from the token. Ids that the caller chose stay, and are checked. */
function dropStandInIds(standIn: StandIn, url: URL, body: RequestInit["body"]) {
  url.searchParams.delete("teamId", standIn.teamId);
  url.searchParams.delete("projectId", standIn.projectId);
  url.searchParams.delete("project", standIn.projectId);
  if (typeof body !== "string" || !PROJECT_IN_BODY.test(url.pathname)) return body;
  const { projectId, ...rest } = JSON.parse(body) as Record<string, unknown>;
  return projectId === standIn.projectId ? JSON.stringify(rest) : body;
}

/** Not by `instanceof`: each copy of undici has a Request class of its own. */
export function isRequest(input: Parameters<Fetch>[0]): input is Request {
  return typeof input === "object" && "url" in input;
}

function optionsOf(request: Request): RequestInit {
  const { method, headers, body, signal } = request;
  return { method, headers, body, signal, duplex: "half" };
}

/** Wraps `send`. What is not for the daemon goes to `elsewhere`, unless it carries the token. */
export function reroute(target: Target, send: Fetch, elsewhere: Fetch): Fetch {
  return async (input, init) => {
    const request = isRequest(input) ? input : undefined;
    const address = isRequest(input) ? input.url : input.toString();
    const options = { ...(request && optionsOf(request)), ...init };
    const headers = new Headers(options.headers);
    const authorization = headers.get("authorization");

    const url = URL.canParse(address) ? locate(target, new URL(address)) : undefined;
    if (!url) {
      if (target.token && authorization?.includes(target.token)) {
        throw new Error(`Firsthand: refusing to send its token to ${address.split("?")[0]}`);
      }
      return elsewhere(input, init);
    }
    if (target.token && authorization === `Bearer ${target.standIn.token}`) {
      headers.set("authorization", `Bearer ${target.token}`);
      options.body = dropStandInIds(target.standIn, url, options.body);
    }
    return send(url.href, { ...options, headers: [...headers], redirect: "error" });
  };
}
