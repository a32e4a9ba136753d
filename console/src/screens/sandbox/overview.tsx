import { get, path } from "../../api/client";
import type { Envelope, Session } from "../../api/types";
import { loadSamples } from "../../state/live";
import { SAMPLE_MS, useResource } from "../../state/resource";
import { href } from "../../state/route";
import { duration, localTime } from "../../ui/format";
import { Guest } from "../../ui/guest";
import { Loaded } from "../../ui/states";
import { Table, type Column } from "../../ui/table";
import { Text } from "../../ui/text";
import { NONE, Status } from "../../ui/values";
import { UsageCharts } from "./charts";
import { SandboxFacts } from "./facts";

function History({ session }: { session: Session }) {
  const { id } = session;
  const history = useResource(`samples ${id}`, (signal) => loadSamples(id, signal), {
    every: SAMPLE_MS,
  });
  return <Loaded from={history}>{(samples) => <UsageCharts {...{ session, samples }} />}</Loaded>;
}

function Telemetry({ id }: { id: string }) {
  type Reply = { telemetry: Record<string, string | number> };
  const route = path`/v2/sandboxes/sessions/${id}/telemetry`;
  const resource = useResource(route, (signal) => get<Reply>(route, signal), { every: SAMPLE_MS });
  const draw = ({ telemetry }: Reply) =>
    Object.keys(telemetry).length === 0 ? (
      <p class="muted padded">
        Nothing is published. A program can report its progress with{" "}
        <code>echo "tests.passed 17" &gt; /dev/telemetry</code>.
      </p>
    ) : (
      <dl class="facts padded">
        {Object.entries(telemetry).map(([name, value]) => (
          <div key={name}>
            <dt>
              <Text of={name} />
            </dt>
            <dd>
              <Text of={String(value)} />
            </dd>
          </div>
        ))}
      </dl>
    );
  return (
    <Guest panel="Telemetry">
      <Loaded from={resource}>{draw}</Loaded>
    </Guest>
  );
}

function sessionColumns({ sandbox }: Envelope): Column<Session>[] {
  const link = ({ id, createdAt }: Session) => {
    const session = id === sandbox.currentSessionId ? undefined : id;
    return (
      <a href={href(["sandboxes", sandbox.name, "commands"], { session })}>
        {localTime(createdAt)}
      </a>
    );
  };
  const time = (ms?: number) => (ms === undefined ? NONE : duration(ms));
  return [
    { title: "Session", cell: link },
    { title: "Status", cell: ({ status }) => <Status of={status} /> },
    { title: "Stop reason", cell: ({ stopReason }) => stopReason?.replaceAll("_", " ") ?? NONE },
    { title: "Ran for", class: "number", cell: (session) => time(session.duration) },
    { title: "CPU time", class: "number", cell: (session) => time(session.activeCpuDurationMs) },
  ];
}

export function Overview({ envelope, sessions }: { envelope: Envelope; sessions: Session[] }) {
  const { sandbox, session } = envelope;
  const isRunning = session.status === "running";
  return (
    <>
      {isRunning && <History session={session} />}
      <div class="columns">
        <SandboxFacts envelope={envelope} />
        {isRunning && !sandbox.sealed && <Telemetry id={session.id} />}
      </div>
      {sessions.length > 0 && (
        <Table
          label="Sessions"
          columns={sessionColumns(envelope)}
          rows={sessions}
          keyOf={({ id }) => id}
        />
      )}
    </>
  );
}
