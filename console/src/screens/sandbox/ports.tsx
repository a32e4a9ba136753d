import type { Envelope, Port } from "../../api/types";
import { Icon } from "../../ui/icon";
import { Empty, Notice } from "../../ui/states";
import { Table, type Column } from "../../ui/table";
import { Code } from "../../ui/values";

/** The page behind the link is the guest's, so it is given no handle on this window. */
function Address({ of: { url, token, private: isPrivate } }: { of: Port }) {
  if (!/^https?:\/\//.test(url) || (isPrivate && !token)) return <Code of={url} />;
  const target = token ? `${url}?firsthand_port_token=${encodeURIComponent(token)}` : url;
  return (
    <a href={target} target="_blank" rel="noopener noreferrer">
      <Code of={url} /> <Icon name="outward" />
    </a>
  );
}

const COLUMNS: Column<Port>[] = [
  { title: "Port", cell: ({ port }) => port },
  { title: "Address", cell: (port) => <Address of={port} /> },
  {
    title: "Open to",
    cell: (port) => (port.private ? "Holders of its token" : "Anyone with the address"),
  },
];

export function Ports({ envelope: { sandbox, routes = [] } }: { envelope: Envelope }) {
  if (routes.length === 0) {
    return (
      <Empty
        icon="globe"
        title="No exposed ports"
        command={`firsthand update ${sandbox.name} --port 3000`}
      >
        An exposed port gets an address of its own, which leads to a server in the sandbox.
      </Empty>
    );
  }
  const wakes = sandbox.wakeOnVisit && !sandbox.stoppedByOperator;
  return (
    <>
      {sandbox.status !== "running" && (
        <Notice>
          The sandbox is not running.{" "}
          {wakes ? "A visit wakes it." : "Visits fail until it is resumed."}
        </Notice>
      )}
      <Table label="Ports" columns={COLUMNS} rows={routes} keyOf={({ port }) => port} />
      <p class="muted">
        The pages at these addresses come from the guest, on origins of their own.
      </p>
    </>
  );
}
