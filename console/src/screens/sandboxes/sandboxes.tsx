import { MAX_ROWS } from "../../api/client";
import { useBackfill } from "../../state/live";
import { useRoute } from "../../state/route";
import { useRights } from "../../state/sign-in";
import { Choice, matcher, Search } from "../../ui/filters";
import { count } from "../../ui/format";
import { NoMatch } from "../../ui/listing";
import { Page } from "../../ui/page";
import { Empty, Loaded, Message, Notice } from "../../ui/states";
import { Table } from "../../ui/table";
import { tagsOf } from "../../ui/values";
import { SandboxScreen } from "../sandbox/sandbox";
import { Busiest } from "./busiest";
import { fleetColumns } from "./columns";
import { fleetSpan, isActive, keyOf, useFleet, type Member } from "./fleet";

const SINCE_OPENED = "The charts begin when you open them.";

function Backfill({ of }: { of: Member[] }) {
  useBackfill(of.flatMap(({ live }) => (live ? [live.id] : [])));
  return null;
}

function FleetTable({ members, showsProject }: { members: Member[]; showsProject: boolean }) {
  const { q, status } = useRoute().query;
  const matches = matcher(q);
  const found = members.filter((it) => matches(it.name, it.image, it.project, ...tagsOf(it)));
  const [running, stopped] = [found.filter(isActive), found.filter((it) => !isActive(it))];
  const rows = status === "running" ? running : status === "stopped" ? stopped : found;
  const options = [
    { value: "", label: "All", note: count(found.length) },
    { value: "running", label: "Running", note: count(running.length) },
    { value: "stopped", label: "Stopped", note: count(stopped.length) },
  ];
  return (
    <>
      <div class="toolbar">
        <Search label="Search names, tags and images" />
        <Choice name="status" label="Status" options={options} />
      </div>
      {rows.length === 0 ? (
        <NoMatch />
      ) : (
        <Table
          main
          label="Sandboxes"
          class="fleet"
          columns={fleetColumns(fleetSpan(members), showsProject)}
          watcher={(shown) => <Backfill of={shown} />}
          {...{ rows, keyOf }}
        />
      )}
    </>
  );
}

function NoSandboxes() {
  return (
    <Empty
      icon="box"
      title="No sandboxes yet"
      command={useRights().admin ? undefined : "firsthand create my-sandbox"}
    >
      A sandbox appears here when it starts, with the CPU and memory that the host measures.
    </Empty>
  );
}

/** The project's own sandboxes. For an admin they are one project's, or else everyone's. */
export function Fleet({ project }: { project?: string }) {
  const { admin } = useRights();
  const { list, live, members } = useFleet(project, useRoute().query.q);
  const running = members.filter((member) => member.live);
  const span = fleetSpan(running);
  const draw = ({ more }: { more: boolean }) => (
    <>
      {live.error && !list.error && (
        <Notice>
          The measurements are out of date: <Message of={live.error} />
        </Notice>
      )}
      {running.length > 0 && (
        <div class="columns leaders">
          <Busiest field="cpuPercent" {...{ running, span }} />
          <Busiest field="memoryBytes" {...{ running, span }} />
        </div>
      )}
      {more && (
        <Notice>
          These are the newest {count(MAX_ROWS)} and all that run. To find an older one, search for
          the start of its name.
        </Notice>
      )}
      {members.length ? (
        <FleetTable members={members} showsProject={admin && !project} />
      ) : (
        <NoSandboxes />
      )}
    </>
  );
  const isWaitingForLive = !live.data && !live.error && !list.error;
  return <Loaded from={isWaitingForLive ? { reload: list.reload } : list}>{draw}</Loaded>;
}

export function Sandboxes({ parts: [name, ...rest] }: { parts: string[] }) {
  const { admin } = useRights();
  if (name && !admin) return <SandboxScreen name={name} parts={rest} />;
  return (
    <Page
      title="Sandboxes"
      summary={`Measured by the host every five seconds.${admin ? ` ${SINCE_OPENED}` : ""}`}
    >
      <Fleet />
    </Page>
  );
}
