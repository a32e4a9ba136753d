// The list of sandboxes, joined with what the host measures of those that run.
import { useEffect, useMemo, useRef } from "preact/hooks";
import { getList, type List, type Query } from "../../api/client";
import type { LiveSession, Sandbox, Usage } from "../../api/types";
import { RECENT_MS, samplesOf, useLive } from "../../state/live";
import { SLOW_MS, useResource, type Resource } from "../../state/resource";
import { useRights } from "../../state/sign-in";
import { MINUTE_MS, naturalOrder } from "../../ui/format";

export interface Member extends Sandbox {
  live?: LiveSession;
}

export const keyOf = ({ projectId, name }: Sandbox): string => `${projectId}/${name}`;
export const isActive = ({ status }: Sandbox): boolean => !["stopped", "failed"].includes(status);

function loadSandboxes(admin: boolean, signal: AbortSignal, query: Query) {
  const route = admin ? "/operator/sandboxes" : "/v2/sandboxes";
  return getList<Sandbox>(route, "sandboxes", signal, query);
}

function merged(...lists: Sandbox[][]): Sandbox[] {
  return [...new Map(lists.flat().map((sandbox) => [keyOf(sandbox), sandbox])).values()];
}

/** The newest sandboxes, and all that run. */
export function useSandboxes(project?: string): Resource<List<Sandbox>> {
  const { admin } = useRights();
  const load = async (signal: AbortSignal) => {
    const { items, more } = await loadSandboxes(admin, signal, { project });
    const running = more && (await loadSandboxes(admin, signal, { project, status: "running" }));
    return { items: running ? merged(items, running.items) : items, more };
  };
  return useResource(`sandboxes ${project}`, load, { every: SLOW_MS, on: () => true });
}

/** Calls `reload` when `value` changes, but not when it first arrives. */
export function useReloadOnChange(value: string | undefined, reload: () => void): void {
  const last = useRef(value);
  useEffect(() => {
    if (last.current !== undefined && last.current !== value) reload();
    last.current = value;
  }, [value]);
}

/** Active sandboxes come first, each group in the natural order of its names. */
export function useFleet(project: string | undefined, search = "") {
  const { admin } = useRights();
  const list = useSandboxes(project);
  const live = useLive();

  // An admin has no stream of events, and learns of starts and stops from the measurements.
  const liveIds = admin && live.data ? [...live.data.keys()].sort().join() : undefined;
  useReloadOnChange(liveIds, list.reload);

  const namePrefix = list.data?.more && /^[\w-]+$/.test(search) ? search : null;
  const older = useResource(namePrefix && `sandboxes ${project} ${namePrefix}`, (signal) =>
    loadSandboxes(admin, signal, { project, namePrefix: search }),
  );

  const ordered = useMemo(() => {
    const all = merged(older.data?.items ?? [], list.data?.items ?? []);
    return all.sort((a, b) => +isActive(b) - +isActive(a) || naturalOrder(a.name, b.name));
  }, [list.data, older.data]);
  const members = useMemo(() => {
    const liveOf = (sandbox: Sandbox) =>
      isActive(sandbox) ? live.data?.get(sandbox.currentSessionId) : undefined;
    return ordered.map((sandbox): Member => ({ ...sandbox, live: liveOf(sandbox) }));
  }, [ordered, live.data]);
  return { list, live, members };
}

export function pointsOf(samples: Usage[], field: keyof Usage): [number, number][] {
  return samples.map((usage) => [usage.measuredAt, usage[field]]);
}

/** The times that a chart of these samples covers: all of them, and at least a minute. */
export function spanOf(samples: Usage[], most = Infinity): [number, number] {
  const to = samples.reduce((latest, { measuredAt }) => Math.max(latest, measuredAt), 0);
  const from = samples.reduce((first, { measuredAt }) => Math.min(first, measuredAt), to);
  return to ? [Math.max(to - most, Math.min(from, to - MINUTE_MS)), to] : [0, MINUTE_MS];
}

export function fleetSpan(members: Member[]): [number, number] {
  const ends = members.flatMap(({ live }) => {
    const samples = live ? samplesOf(live.id) : [];
    return [...samples.slice(0, 1), ...samples.slice(-1)];
  });
  return spanOf(ends, RECENT_MS);
}
