import { get } from "../../api/client";
import type { Host } from "../../api/types";
import { SAMPLE_MS, useResource } from "../../state/resource";
import { bytes, count, MIB } from "../../ui/format";
import { Page } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { Table, type Column } from "../../ui/table";
import { Code, Id, Meter, NONE, Status, Time } from "../../ui/values";

function load(value: number, most: number, label: string, format: (value: number) => string) {
  return (
    <span class="gauge">
      <span>
        {format(value)} <span class="muted">of {format(most)}</span>
      </span>
      <Meter value={value} of={most} label={label} />
    </span>
  );
}

const columnsFor = (self: string): Column<Host>[] => [
  { title: "Host", sortBy: ({ id }) => id, cell: ({ id }) => <Id of={id} /> },
  { title: "Status", sortBy: ({ status }) => status, cell: (it) => <Status of={it.status} /> },
  { title: "Runtime", class: "unbroken", cell: ({ runtime }) => runtime },
  { title: "Address", cell: ({ address }) => (address ? <Code of={address} /> : NONE) },
  {
    title: "Sandboxes",
    class: "number",
    sortBy: ({ sandboxes }) => sandboxes,
    cell: (it) => load(it.sandboxes, it.maxSandboxes, "Sandboxes", count),
  },
  {
    title: "Memory reserved",
    class: "number",
    sortBy: ({ memory }) => memory,
    cell: (it) => load(it.memory * MIB, it.maxMemory * MIB, "Memory", bytes),
  },
  {
    title: "Seen",
    class: "number",
    cell: ({ id, seenAt }) => (id === self ? "This host" : <Time at={seenAt} />),
  },
];

export function Hosts() {
  const route = "/operator/nodes";
  const hosts = useResource(
    route,
    (signal) => get<{ nodes: Host[]; self: string }>(route, signal),
    {
      every: SAMPLE_MS,
    },
  );
  return (
    <Page title="Hosts" summary="The machines that run this installation's sandboxes.">
      <Loaded from={hosts}>
        {({ nodes, self }) => (
          <Table main label="Hosts" columns={columnsFor(self)} rows={nodes} keyOf={(it) => it.id} />
        )}
      </Loaded>
    </Page>
  );
}
