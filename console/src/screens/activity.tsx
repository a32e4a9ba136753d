import { useState } from "preact/hooks";
import { getList, MAX_ROWS } from "../api/client";
import type { ActivityEntry } from "../api/types";
import { SAMPLE_MS, SLOW_MS, useResource } from "../state/resource";
import { count, localTime } from "../ui/format";
import { Listing } from "../ui/listing";
import { Page } from "../ui/page";
import { Empty } from "../ui/states";
import type { Column } from "../ui/table";
import { Code, Id, NONE } from "../ui/values";

const AT_FIRST = 500;

const COLUMNS: Column<ActivityEntry>[] = [
  { title: "Time", class: "unbroken", cell: ({ at }) => localTime(at) },
  {
    title: "Action",
    class: "unbroken",
    cell: ({ action, times = 1 }) => (
      <span>
        {action} {times > 1 && <span class="chip">{count(times)} times</span>}
      </span>
    ),
  },
  { title: "Object", cell: ({ object }) => (object ? <Code of={object} /> : NONE) },
  { title: "Actor", cell: ({ actor }) => <Id of={actor} /> },
];

export function Activity() {
  const [most, setMost] = useState(AT_FIRST);
  const activity = useResource(
    `activity ${most}`,
    (signal) => getList<ActivityEntry>("/v1/activity", "activity", signal, {}, most),
    { every: most === AT_FIRST ? SAMPLE_MS : SLOW_MS },
  );
  const older = activity.data?.more && most === AT_FIRST && (
    <button onClick={() => setMost(MAX_ROWS)}>Load older entries</button>
  );
  return (
    <Page title="Activity" summary="Who did what in this project, newest first." actions={older}>
      <Listing
        noun="activity"
        from={activity}
        columns={COLUMNS}
        keyOf={({ id }) => id}
        textsOf={({ action, object, actor }) => [action, object, actor]}
        empty={
          <Empty icon="clock" title="No activity yet">
            Each call that changes something is entered here, with the token that made it.
          </Empty>
        }
      />
    </Page>
  );
}
