import { get, path } from "../../api/client";
import type { NetworkEvent, Session } from "../../api/types";
import { SAMPLE_MS, useResource } from "../../state/resource";
import { localTime } from "../../ui/format";
import { Guest } from "../../ui/guest";
import { Listing } from "../../ui/listing";
import { Empty, Notice } from "../../ui/states";
import type { Column } from "../../ui/table";
import { Text } from "../../ui/text";
import { NONE, Status } from "../../ui/values";
import { PolicySummary } from "./facts";

/** The guest chose every part of this. */
function targetOf({ method, protocol, name, address, port, path: file }: NetworkEvent): string {
  const place = `${address ?? name ?? ""}${port ? `:${port}` : ""}${file ?? ""}`;
  return [method ?? protocol, place, address && name && `(${name})`].filter(Boolean).join(" ");
}

function noteOf({ status, reason, secrets }: NetworkEvent): string {
  return [status, reason, secrets && `added ${secrets}`].filter(Boolean).join(", ");
}

const COLUMNS: Column<NetworkEvent>[] = [
  { title: "Time", class: "unbroken", sortBy: ({ at }) => at, cell: ({ at }) => localTime(at) },
  { title: "Kind", class: "unbroken", sortBy: ({ type }) => type, cell: ({ type }) => type },
  {
    title: "Target",
    sortBy: targetOf,
    cell: (event) => (
      <Guest>
        <Text of={targetOf(event)} />
      </Guest>
    ),
  },
  { title: "Outcome", sortBy: ({ outcome }) => outcome, cell: (it) => <Status of={it.outcome} /> },
  { title: "Note", cell: (event) => (noteOf(event) ? <Text of={noteOf(event)} /> : NONE) },
];

export function NetworkLog({ session }: { session: Session }) {
  const route = path`/v2/sandboxes/sessions/${session.id}/network-log`;
  const load = async (signal: AbortSignal) => {
    const log = await get<{ events: NetworkEvent[]; truncated: boolean }>(route, signal);
    return { items: log.events.reverse(), more: false, truncated: log.truncated };
  };
  const every = session.status === "stopped" ? undefined : SAMPLE_MS;
  const log = useResource(route, load, { every });
  return (
    <>
      <p>
        <span class="muted">Policy:</span> <PolicySummary of={session.networkPolicy} />
      </p>
      {log.data?.truncated && <Notice>The log was full, so older events are gone.</Notice>}
      <Listing
        noun="network events"
        from={log}
        columns={COLUMNS}
        keyOf={(_, index) => index}
        textsOf={(event) => [targetOf(event), event.type, event.outcome, noteOf(event)]}
        empty={
          <Empty icon="globe" title="No network events in this session">
            The log lists names that were looked up, connections that were refused, and requests
            that a rule or a secret acted on.
          </Empty>
        }
      />
    </>
  );
}
