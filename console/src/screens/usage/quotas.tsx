import { get } from "../../api/client";
import type { Project } from "../../api/types";
import { SLOW_MS, useResource } from "../../state/resource";
import { bytes, count } from "../../ui/format";
import { Card } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { Meter } from "../../ui/values";

const TITLES: Record<string, string> = {
  sandboxes: "Running sandboxes",
  vcpus: "vCPUs",
  memoryBytes: "Memory",
  names: "All sandboxes",
  images: "Images",
  drives: "Drives",
  secrets: "Secrets",
  builds: "Running builds",
  buildBytes: "Builds' files",
  storedBytes: "Stored snapshots",
  overlayBytes: "Unsaved writes",
  logBytes: "Logs",
  diskBytes: "Size of one disk",
  requestsPerSecond: "Requests a second",
};

function Quota({ name, limit, used }: { name: string; limit: number; used?: number }) {
  const title = TITLES[name] ?? name;
  const format = name.endsWith("Bytes") ? bytes : count;
  return (
    <li>
      <span>{title}</span>
      <span class="number">
        {used !== undefined && format(used)}{" "}
        <span class="muted">
          {used === undefined ? "at most" : "of"} {format(limit)}
        </span>
      </span>
      {used !== undefined && <Meter value={used} of={limit} label={title} />}
    </li>
  );
}

/** `route` gives a project with its limits. */
export function Quotas({ route }: { route: string }) {
  const project = useResource(route, (signal) => get<Project>(route, signal), {
    every: SLOW_MS,
    on: () => true,
  });
  const draw = ({ limits = {}, usage = {} }: Project) => (
    <ul class="quotas">
      {Object.entries(limits).map(([name, limit]) => (
        <Quota key={name} name={name} limit={limit} used={usage[name]} />
      ))}
    </ul>
  );
  return (
    <Card title="Quotas">
      <Loaded from={project}>{draw}</Loaded>
    </Card>
  );
}
