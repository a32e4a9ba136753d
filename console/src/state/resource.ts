// Data that a screen shows and keeps fresh.
import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError, asError, token } from "../api/client";
import type { LifecycleEvent } from "../api/types";
import { changes } from "./changes";
import { visible } from "./visibility";

/** The host measures this often, so nothing is gained by asking sooner. */
export const SAMPLE_MS = 5000;
/** For what no event announces, and in case the events have stalled. */
export const SLOW_MS = 30_000;
const MIN_REST_MS = 400;
const REST_PER_LOAD = 4;
const MAX_REMEMBERED = 24;

export interface Resource<T> {
  data?: T;
  error?: Error;
  reload: () => void;
}

export interface Freshness {
  /** How long to wait between loads. */
  every?: number;
  /** Picks the events that make it out of date. */
  on?: (event: LifecycleEvent) => boolean;
}

/** The latest data by key, so that a screen that is opened again has something to show at once. */
const remembered = new Map<string, unknown>();
token.listen(() => remembered.clear());

function remember(key: string, data: unknown): void {
  remembered.delete(key);
  if (data !== undefined) remembered.set(key, data);
  const [oldest] = remembered.keys();
  if (oldest && remembered.size > MAX_REMEMBERED) remembered.delete(oldest);
}

/**
 * Runs one load at a time, and none while the tab is hidden. It rests in proportion to the last
 * load, so that a storm of events over a long list cannot keep the daemon busy.
 */
function keepLoading(load: (signal: AbortSignal) => Promise<void>, every?: number) {
  const controller = new AbortController();
  let timer: number | undefined;
  let dueAt = 0;
  let restUntil = 0;
  let busy = false;

  function plan() {
    clearTimeout(timer);
    if (busy || !visible.value || dueAt === Infinity || controller.signal.aborted) return;
    timer = setTimeout(() => void run(), Math.max(dueAt, restUntil) - performance.now());
  }

  async function run() {
    const startedAt = performance.now();
    busy = true;
    dueAt = startedAt + (every ?? Infinity);
    await load(controller.signal);
    const now = performance.now();
    restUntil = now + Math.min(SLOW_MS, Math.max(MIN_REST_MS, (now - startedAt) * REST_PER_LOAD));
    busy = false;
    plan();
  }

  const stopListening = visible.listen(plan);
  plan();
  return {
    soon(skipRest: boolean) {
      dueAt = 0;
      if (skipRest) restUntil = 0;
      plan();
    },
    stop() {
      controller.abort();
      stopListening();
      plan();
    },
  };
}

/** `key` names all that `load` depends on. With a null key, nothing is loaded. */
export function useResource<T>(
  key: string | null,
  load: (signal: AbortSignal) => Promise<T>,
  { every, on }: Freshness = {},
): Resource<T> {
  const [state, setState] = useState<{ key: string; data?: T; error?: Error }>();
  const loader = useRef<ReturnType<typeof keepLoading>>(null);

  useEffect(() => {
    if (key === null) return;
    let data = remembered.get(key) as T | undefined;
    let error: Error | undefined;
    const loading = keepLoading(async (signal) => {
      try {
        data = await load(signal);
        error = undefined;
      } catch (thrown) {
        error = asError(thrown);
        if (error instanceof ApiError && error.status === 404) data = undefined;
      }
      if (signal.aborted) return;
      remember(key, data);
      setState({ key, data, error });
    }, every);
    loader.current = loading;
    const stopListening = changes.listen((change) => {
      const isStale = change === "anything" ? (every ?? on ?? error) : on?.(change);
      if (isStale) loading.soon(change === "anything");
    });
    return () => {
      stopListening();
      loading.stop();
    };
  }, [key, every]);

  const reload = () => loader.current?.soon(true);
  if (state?.key === key) return { data: state.data, error: state.error, reload };
  return { data: key === null ? undefined : (remembered.get(key) as T | undefined), reload };
}
