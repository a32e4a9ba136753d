import { getList } from "../api/client";
import type { Secret } from "../api/types";
import { SLOW_MS, useResource } from "../state/resource";
import { Listing } from "../ui/listing";
import { Page } from "../ui/page";
import { Empty } from "../ui/states";
import type { Column } from "../ui/table";
import { Text } from "../ui/text";
import { Chips, Code, Time } from "../ui/values";

const COLUMNS: Column<Secret>[] = [
  { title: "Name", sortBy: ({ name }) => name, cell: ({ name }) => <Text of={name} /> },
  { title: "Sent only to", cell: ({ domains }) => <Chips of={domains} /> },
  { title: "Header", cell: ({ header }) => <Code of={header} /> },
  {
    title: "Changed",
    class: "number",
    sortBy: ({ updatedAt }) => updatedAt,
    cell: ({ updatedAt }) => <Time at={updatedAt} />,
  },
];

export function Secrets() {
  const load = (signal: AbortSignal) =>
    getList<Secret>("/v1/secrets", "secrets", signal, { sortOrder: "asc" });
  return (
    <Page title="Secrets" summary="Their values cannot be read back, here or in a sandbox.">
      <Listing
        noun="secrets"
        from={useResource("secrets", load, { every: SLOW_MS })}
        columns={COLUMNS}
        keyOf={({ name }) => name}
        textsOf={({ name, domains }) => [name, ...domains]}
        empty={
          <Empty
            icon="key"
            title="No secrets yet"
            command="firsthand secret set OPENAI --domain api.openai.com <key.txt"
          >
            The host adds a secret to a sandbox's requests, so that code can use an API key without
            seeing it.
          </Empty>
        }
      />
    </Page>
  );
}
