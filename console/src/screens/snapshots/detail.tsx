import { useLayoutEffect, useRef } from "preact/hooks";
import { call, get, path } from "../../api/client";
import type { Envelope, Sandbox, Snapshot } from "../../api/types";
import { useResource } from "../../state/resource";
import { go, href, useRoute } from "../../state/route";
import { Action, NameField } from "../../ui/action";
import { bytes, localTime, shortId } from "../../ui/format";
import { Icon } from "../../ui/icon";
import { Card, Facts } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { escaped, Text } from "../../ui/text";
import { Code, SandboxLink, SnapshotLink, Status, Time } from "../../ui/values";
import { Diff } from "./diff";
import { SignedRecord } from "./record";

interface Props {
  snapshot: Snapshot;
  /** The sandbox that it was taken of, if that still exists. */
  source?: Sandbox;
}

/** Going through the source's fork keeps its network policy, which a plain create would drop. */
function Restore({ snapshot: { id, sourceSandboxName }, source }: Props) {
  const run = async (fields: FormData) => {
    const name = fields.get("name");
    const [route, body] = source
      ? [path`/v2/sandboxes/${source.name}/fork`, { name, snapshotId: id }]
      : ["/v3/sandboxes", { name, source: { type: "snapshot", snapshotId: id } }];
    const { sandbox } = await call<Envelope>("POST", route, { body });
    go(["sandboxes", sandbox.name]);
    return `Restored ${shortId(id)} as ${sandbox.name}.`;
  };
  const settings = source
    ? `the settings of ${escaped(source.name)}`
    : "the default settings, which allow all network traffic";
  const body = (
    <>
      <p>A new sandbox starts from this snapshot, with {settings}.</p>
      <NameField suggestion={`${sourceSandboxName || "sandbox"}-restored`} />
    </>
  );
  const ask = { title: `Restore ${shortId(id)}`, body };
  return <Action label="Restore" tone="primary" run={run} ask={ask} />;
}

function Delete({ snapshot: { id } }: Props) {
  const run = async () => {
    await call("DELETE", path`/v2/sandboxes/snapshots/${id}`);
    return `Deleted ${shortId(id)}.`;
  };
  const body = <p>A sandbox whose current snapshot this is can then no longer be resumed.</p>;
  const ask = { title: `Delete ${shortId(id)}?`, body };
  return <Action label="Delete" tone="danger" run={run} ask={ask} />;
}

function SnapshotFacts({ snapshot, source }: Props) {
  const { sourceSandboxName: name, parentId, memorySizeBytes, expiresAt, status } = snapshot;
  return (
    <Facts
      of={{
        Status: status !== "created" && <Status of={status} />,
        Id: <Code of={snapshot.id} />,
        Sandbox: source ? <SandboxLink name={source.name} /> : name && <Text of={name} />,
        Taken: `${localTime(snapshot.createdAt)} (${snapshot.creationMethod})`,
        Expires: status === "created" && (expiresAt ? <Time at={expiresAt} /> : "Never"),
        Parent: parentId && <SnapshotLink id={parentId} />,
        Size: `${bytes(snapshot.sizeBytes)} beyond its image`,
        Processes: snapshot.processes && `${bytes(memorySizeBytes ?? 0)} of memory`,
        Consistency: snapshot.consistency,
        "Written by": snapshot.writer,
        Checksum: snapshot.checksum && <Code of={snapshot.checksum} />,
      }}
    />
  );
}

export function SnapshotDetail({ id, sandboxes }: { id: string; sandboxes: Sandbox[] }) {
  const route = path`/v2/sandboxes/snapshots/${id}`;
  const resource = useResource(route, (signal) => get<{ snapshot: Snapshot }>(route, signal), {
    on: ({ type }) => type === "snapshot.deleted",
  });
  const { q } = useRoute().query;
  const panel = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    panel.current?.scrollIntoView({ block: "nearest" });
  }, []);
  const draw = ({ snapshot }: { snapshot: Snapshot }) => {
    // A sandbox that is younger than the snapshot has only taken over its source's name.
    const source = sandboxes.find(
      ({ name, createdAt }) =>
        name === snapshot.sourceSandboxName && createdAt <= snapshot.createdAt,
    );
    const isUsable = snapshot.status === "created";
    const aside = (
      <span class="actions">
        {isUsable && <Restore {...{ snapshot, source }} />}
        {isUsable && <Delete snapshot={snapshot} />}
        <a class="button quiet" href={href(["snapshots"], { q })} aria-label="Close the snapshot">
          <Icon name="close" />
        </a>
      </span>
    );
    return (
      <>
        <Card title={shortId(snapshot.id)} aside={aside}>
          <SnapshotFacts {...{ snapshot, source }} />
        </Card>
        {isUsable && <SignedRecord route={route} id={snapshot.id} />}
        {isUsable && <Diff route={route} snapshot={snapshot} />}
      </>
    );
  };
  return (
    <div class="stack beside" ref={panel}>
      <Loaded from={resource}>{draw}</Loaded>
    </div>
  );
}
