// Every request of the console. All go to its own origin, with the token in a header and no cookie.
import { Channel, Store } from "../state/store";

const READ_DEADLINE_MS = 30_000;
const ACTION_DEADLINE_MS = 600_000;
const PAGE_SIZE = 1000;
export const MAX_ROWS = 10_000;

export type Query = Record<string, string | number | boolean | undefined>;

export interface Options {
  query?: Query;
  body?: object;
  signal?: AbortSignal;
  /** Is sent in place of the sign-in's token. */
  bearer?: string;
  /** A GET that may take as long as an action. */
  isSlow?: boolean;
}

export class ApiError extends Error {
  constructor(
    /** 0 if there was no answer. */
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const token = new Store<string | null>(null);
export const reachable = new Store(true);
/** Hears of each 401 for the sign-in's token, which means that the sign-in has ended. */
export const refusals = new Channel<void>();

/** A template tag for paths, which keeps each value within its own segment. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function queryString(query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

async function refusalOf(response: Response): Promise<ApiError> {
  const body = (await response.json().catch(() => null)) as { error?: { message?: string } } | null;
  const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
  return new ApiError(response.status, message);
}

/** Returns a successful response, unread. The deadline is for its head alone. */
export async function send(method: string, route: string, options: Options = {}) {
  const bearer = options.bearer ?? token.value;
  const late = new AbortController();
  const isRead = method === "GET" && !options.isSlow;
  const timer = setTimeout(() => late.abort(), isRead ? READ_DEADLINE_MS : ACTION_DEADLINE_MS);
  let response: Response;
  try {
    response = await fetch(route + queryString(options.query), {
      method,
      headers: {
        Authorization: `Bearer ${bearer}`,
        ...(options.body && { "Content-Type": "application/json" }),
      },
      body: options.body && JSON.stringify(options.body),
      signal: AbortSignal.any([late.signal, options.signal ?? late.signal]),
      credentials: "omit",
      cache: "no-store",
      redirect: "error",
    });
  } catch (thrown) {
    if (options.signal?.aborted) throw thrown;
    if (late.signal.aborted) throw new ApiError(0, "The daemon took too long to answer.");
    reachable.set(false);
    throw new ApiError(0, "The daemon cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
  if (response.status === 401 && bearer === token.value) refusals.send();
  if (!response.ok) throw await refusalOf(response);
  reachable.set(true);
  return response;
}

export async function call<T>(method: string, route: string, options?: Options): Promise<T> {
  return (await (await send(method, route, options)).json()) as T;
}

export function get<T>(route: string, signal?: AbortSignal, query?: Query): Promise<T> {
  return call<T>("GET", route, { signal, query });
}

export interface List<T> {
  items: T[];
  /** The server has more than these. */
  more: boolean;
}

/** Reads a paged list, whose replies have their rows under `key`, up to `most` rows. */
export async function getList<T>(
  route: string,
  key: string,
  signal: AbortSignal,
  query: Query = {},
  most = MAX_ROWS,
): Promise<List<T>> {
  type Page = Record<string, T[]> & { pagination: { next: string | null } };
  const items: T[] = [];
  const limit = Math.min(most, PAGE_SIZE);
  let cursor: string | undefined;
  do {
    const page = await get<Page>(route, signal, { ...query, limit, cursor });
    items.push(...(page[key] ?? []));
    cursor = page.pagination.next ?? undefined;
  } while (cursor && items.length < most);
  return { items, more: cursor !== undefined };
}
