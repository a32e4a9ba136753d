// The running sessions' usage, with the recent samples that the fleet's charts draw.
import { useEffect } from "preact/hooks";
import { get, getList, path, token } from "../api/client";
import type { LiveSession, Usage } from "../api/types";
import { SAMPLE_MS, useResource, type Resource } from "./resource";
import { useRights } from "./sign-in";
import { Store, useStore } from "./store";

export const RECENT_MS = 10 * 60_000;

const samples = new Map<string, Usage[]>();
/** The sessions whose earlier samples have been fetched. */
const backfilled = new Set<string>();
const backfills = new Store(0);

function forgetAllBut(ids: Set<string>): void {
  for (const id of samples.keys()) {
    if (ids.has(id)) continue;
    samples.delete(id);
    backfilled.delete(id);
  }
}
token.listen(() => forgetAllBut(new Set()));

function add(id: string, more: Usage[]): void {
  const byTime = new Map([...samplesOf(id), ...more].map((usage) => [usage.measuredAt, usage]));
  const since = Math.max(...byTime.keys()) - RECENT_MS;
  const recent = [...byTime.values()].filter((usage) => usage.measuredAt >= since);
  recent.sort((a, b) => a.measuredAt - b.measuredAt);
  samples.set(id, recent);
}

export function samplesOf(id: string): Usage[] {
  return samples.get(id) ?? [];
}

export async function loadSamples(id: string, signal: AbortSignal): Promise<Usage[]> {
  return (await get<{ samples: Usage[] }>(path`/v2/sandboxes/sessions/${id}/usage`, signal))
    .samples;
}

/** The running sessions by id: the project's, or for an admin all of them. */
export function useLive(): Resource<Map<string, LiveSession>> {
  const route = useRights().admin ? "/operator/usage/live" : "/v1/usage/live";
  useStore(backfills);
  const load = async (signal: AbortSignal) => {
    const { items } = await getList<LiveSession>(route, "sessions", signal);
    for (const { id, usage } of items) add(id, usage ? [usage] : []);
    forgetAllBut(new Set(items.map(({ id }) => id)));
    return new Map(items.map((live) => [live.id, live]));
  };
  return useResource(route, load, { every: SAMPLE_MS, on: ({ type }) => /^session/.test(type) });
}

/** Fetches, one after another, what these sessions did before the console began to watch. */
export function useBackfill(ids: string[]): void {
  const { admin } = useRights();
  useEffect(() => {
    if (admin) return; // No route gives an admin a session's history.
    const controller = new AbortController();
    const fetchAll = async () => {
      for (const id of ids) {
        if (document.hidden || backfilled.has(id)) continue;
        add(id, await loadSamples(id, controller.signal));
        backfilled.add(id);
      }
    };
    // Without them a chart only starts later.
    void fetchAll()
      .catch(() => undefined)
      .then(() => backfills.set(backfills.value + 1));
    return () => controller.abort();
  }, [ids.join()]);
}
