// Where the console is, as the fragment says: #/PART/PART?QUERY. Going somewhere never acts.
import { queryString, type Query } from "../api/client";
import { Store, useStore } from "./store";

export interface Route {
  parts: string[];
  query: Record<string, string | undefined>;
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function readRoute(): Route {
  const [, where = "", query] = /^#\/([^?]*)(.*)$/.exec(location.hash) ?? [];
  // In a request's path, the browser would resolve a part that is only dots.
  const parts = where.split("/").map(decode);
  return {
    parts: parts.filter((part) => !/^\.{0,2}$/.test(part)),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

const route = new Store(readRoute());
addEventListener("hashchange", () => route.set(readRoute()));

export function useRoute(): Route {
  return useStore(route);
}

export function href(parts: string[], query?: Query): string {
  return `#/${parts.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

export function go(parts: string[], query?: Query): void {
  location.hash = href(parts, query);
}

/** Changes filters in the address, without a new entry in the history. */
export function setQuery(changes: Query): void {
  const { parts, query } = route.value;
  history.replaceState(null, "", href(parts, { ...query, ...changes }));
  route.set(readRoute());
}
