import type { Usage } from "../../api/types";
import { samplesOf } from "../../state/live";
import { bytes, MIB, percent, plural, shape } from "../../ui/format";
import { Icon } from "../../ui/icon";
import { Sparkline } from "../../ui/sparkline";
import type { Column } from "../../ui/table";
import { Text } from "../../ui/text";
import { Chips, Meter, NONE, SandboxLink, Status, tagsOf, Time } from "../../ui/values";
import { pointsOf, type Member } from "./fleet";

/** From this share of one core, a sandbox's figure is set off. */
const BUSY_PERCENT = 80;

function Name({ of }: { of: Member }) {
  const kills = of.live?.usage?.oomKills ?? 0;
  return (
    <span class="name">
      <SandboxLink name={of.name} project={of.project} />
      {kills > 0 && (
        <span class="chip bad" title={`The host saw ${plural(kills, "kill")} for lack of memory`}>
          <Icon name="warning" />
          <span>out of memory</span>
        </span>
      )}
    </span>
  );
}

/** A column of a measurement, which only a running sandbox has. */
function measured(
  title: string,
  className: string,
  valueOf: (usage: Usage) => number,
  draw: (value: number, member: Member) => ReturnType<Column<Member>["cell"]> = bytes,
): Column<Member> {
  return {
    title,
    class: `number ${className}`,
    sortBy: ({ live }) => (live?.usage ? valueOf(live.usage) : -1),
    cell: (member) => (member.live?.usage ? draw(valueOf(member.live.usage), member) : NONE),
  };
}

export function fleetColumns(span: [number, number], showsProject: boolean): Column<Member>[] {
  const cpu = (value: number, { currentSessionId: id, live }: Member) => (
    <span class={value >= BUSY_PERCENT ? "gauge high" : "gauge"}>
      <Sparkline
        points={pointsOf(samplesOf(id), "cpuPercent")}
        span={span}
        top={100 * (live?.vcpus ?? 1)}
      />
      <span>{percent(value)}</span>
    </span>
  );
  const memory = (value: number, member: Member) => (
    <span class="gauge" title={`It has ${shape(member.live ?? member)}`}>
      <Meter value={value} of={(member.live ?? member).memory * MIB} label="Share of its memory" />
      <span>{bytes(value)}</span>
    </span>
  );
  const project: Column<Member> = {
    title: "Project",
    class: "tags wide",
    sortBy: (member) => member.project ?? "",
    cell: (member) => <Text of={member.project ?? ""} />,
  };
  const tags: Column<Member> = {
    title: "Tags",
    class: "tags wide",
    cell: (member) => <Chips of={tagsOf(member)} />,
  };
  return [
    { title: "Name", sortBy: ({ name }) => name, cell: (member) => <Name of={member} /> },
    {
      title: "Status",
      class: "state",
      sortBy: ({ status }) => status,
      cell: ({ status }) => <Status of={status} />,
    },
    measured("CPU", "cpu", (usage) => usage.cpuPercent, cpu),
    measured("Memory", "memory", (usage) => usage.memoryBytes, memory),
    measured("Written", "size widest", (usage) => usage.diskBytes),
    measured("Traffic", "size widest", (usage) => usage.ingressBytes + usage.egressBytes),
    showsProject ? project : tags,
    {
      title: "Changed",
      class: "number since wide",
      sortBy: ({ statusUpdatedAt }) => statusUpdatedAt,
      cell: ({ statusUpdatedAt }) => <Time at={statusUpdatedAt} />,
    },
  ];
}
