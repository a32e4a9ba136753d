import { getList } from "../api/client";
import type { Drive } from "../api/types";
import { SLOW_MS, useResource } from "../state/resource";
import { bytes, shortId } from "../ui/format";
import { Listing } from "../ui/listing";
import { Page } from "../ui/page";
import { Empty } from "../ui/states";
import type { Column } from "../ui/table";
import { Text } from "../ui/text";
import { NONE, SandboxLink, Time } from "../ui/values";

function columnsFor(drives: Drive[]): Column<Drive>[] {
  const nameOf = (id: string) => drives.find((drive) => drive.id === id)?.name ?? shortId(id);
  return [
    { title: "Name", sortBy: ({ name }) => name, cell: ({ name }) => <Text of={name} /> },
    {
      title: "Held by",
      cell: ({ currentSandboxName: name }) => (name ? <SandboxLink name={name} /> : NONE),
    },
    { title: "Fork of", cell: ({ parentDriveId: id }) => (id ? <Text of={nameOf(id)} /> : NONE) },
    {
      title: "Saved size",
      class: "number",
      sortBy: ({ sizeBytes }) => sizeBytes,
      cell: ({ sizeBytes }) => bytes(sizeBytes),
    },
    { title: "Capacity", class: "number", cell: ({ maxSizeBytes }) => bytes(maxSizeBytes) },
    {
      title: "Changed",
      class: "number",
      sortBy: ({ updatedAt }) => updatedAt,
      cell: ({ updatedAt }) => <Time at={updatedAt} />,
    },
  ];
}

export function Drives() {
  const drives = useResource("drives", (signal) => getList<Drive>("/v1/drives", "drives", signal), {
    every: SLOW_MS,
    on: ({ type }) => type.startsWith("session"),
  });
  return (
    <Page title="Drives" summary="Named disks that sandboxes mount, and that outlive them.">
      <Listing
        noun="drives"
        from={drives}
        columns={columnsFor(drives.data?.items ?? [])}
        keyOf={({ id }) => id}
        textsOf={({ name, currentSandboxName }) => [name, currentSandboxName]}
        empty={
          <Empty icon="drive" title="No drives yet" command="firsthand drive create cache">
            A drive keeps a cache or a data set from one sandbox to the next.
          </Empty>
        }
      />
    </Page>
  );
}
