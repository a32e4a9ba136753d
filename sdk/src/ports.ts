/**
 * Carries the addresses that the SDK's `domain()` gives, which always name a host of Vercel's, to
 * the daemon's exposed ports.
 */
import dns from "node:dns";
import http from "node:http";
import https from "node:https";
import { syncBuiltinESMExports } from "node:module";
import { urlToHttpOptions } from "node:url";

import { type Fetch, isRequest } from "./reroute.js";

const VERCEL_PORT_HOST = /^([^.]+)\.vercel\.run$/i;
/** Create, get, fork and update: the calls whose replies list a sandbox's routes. */
const LISTS_ROUTES = /\/v[123]\/sandboxes(\/(sessions\/)?[^/]+(\/fork)?)?$/;

export class ExposedPorts {
  /** The URL of any one port, since they differ only in their first label. */
  #example: URL | undefined;

  /** Wraps the way to the daemon, to learn from its replies where its exposed ports are. */
  learningFrom(send: Fetch): Fetch {
    return async (input, init) => {
      const response = await send(input, init);
      const { pathname } = new URL(isRequest(input) ? input.url : input);
      if (!this.#example && response.ok && LISTS_ROUTES.test(pathname)) {
        const text = await response.clone().text();
        const { routes } = JSON.parse(text || "{}") as { routes?: { url: string }[] };
        if (routes?.[0]) this.#example = new URL(routes[0].url);
      }
      return response;
    };
  }

  /** The real address for one of `domain()`'s, with an HTTP scheme; undefined for any other. */
  locate(address: string): URL | undefined {
    const given = URL.canParse(address) ? new URL(address) : undefined;
    const subdomain = given && VERCEL_PORT_HOST.exec(given.hostname)?.[1];
    if (!subdomain) return undefined;
    if (!this.#example) {
      throw new Error(
        `Firsthand: ${given.host} cannot be placed until this process has created or got a ` +
          "sandbox with a port; do that first, or use the URL in the sandbox's `routes`",
      );
    }
    const host = this.#example.host.replace(/^[^.]+/, subdomain);
    return new URL(`${this.#example.protocol}//${host}${given.pathname}${given.search}`);
  }

  wrapFetch(send: Fetch): Fetch {
    return async (input, init) => {
      const url = this.locate(isRequest(input) ? input.url : input.toString());
      if (!url) return send(input, init);
      if (!isRequest(input)) return send(url.href, init);
      const OwnRequest = input.constructor as typeof Request;
      return send(new OwnRequest(url.href, input), init);
    };
  }

  wrapWebSocket(type: typeof WebSocket): typeof WebSocket {
    return new Proxy(type, {
      construct: (target, [address, ...rest]: unknown[], subclass) => {
        const url = this.locate(String(address))?.href.replace(/^http/, "ws");
        return Reflect.construct(target, [url ?? address, ...rest], subclass) as WebSocket;
      },
    });
  }

  /** The packages `ws`, `axios` and `node-fetch` go through node:https. */
  patchHttps(): void {
    for (const name of ["request", "get"] as const) {
      https[name] = new Proxy(https[name], {
        apply: (original, self, args: unknown[]) => {
          const options = mergeOptions(args);
          const url = this.locate(`https://${options.hostname ?? options.host}`);
          if (!url) return Reflect.apply(original, self, args) as unknown;
          const send = url.protocol === "http:" ? http[name] : original;
          const callback = args.find((arg) => typeof arg === "function");
          return Reflect.apply(send, self, [aimAt(url, options), callback]) as unknown;
        },
      });
    }
    syncBuiltinESMExports();
  }
}

/** A request takes a URL, options or both. */
function mergeOptions([first, second]: unknown[]): https.RequestOptions {
  if (typeof first !== "string" && !(first instanceof URL)) return { ...(first as object) };
  return { ...urlToHttpOptions(new URL(first)), ...(second as object) };
}

/** Drops the caller's way of connecting, which is for TLS to Vercel's host. */
function aimAt(url: URL, options: https.RequestOptions): https.RequestOptions {
  const { protocol, hostname, port } = url;
  const unset = { agent: undefined, createConnection: undefined, defaultPort: undefined };
  return { ...options, ...unset, protocol, host: hostname, hostname, port, servername: hostname };
}

/** Exposed ports are under `localhost` by default, and many resolvers know only that name itself. */
export function resolveLocalhostSubdomains(): void {
  dns.lookup = new Proxy(dns.lookup, {
    apply(lookup, self, [name, ...rest]: unknown[]) {
      const isLocal = typeof name === "string" && /\.localhost$/i.test(name);
      return Reflect.apply(lookup, self, [isLocal ? "localhost" : name, ...rest]) as unknown;
    },
  });
}
