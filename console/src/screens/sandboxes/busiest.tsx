// The few sandboxes that use most of something, so that one that spins stands out of any number.
import { useRef } from "preact/hooks";
import { samplesOf, useBackfill } from "../../state/live";
import { Chart } from "../../ui/chart";
import { bytes, MIB, percent } from "../../ui/format";
import { Card } from "../../ui/page";
import { SandboxLink } from "../../ui/values";
import { pointsOf, type Member } from "./fleet";

const SHOWN = 5;
const MEASURES = {
  cpuPercent: { title: "CPU", format: percent, atLeast: 100, unit: undefined },
  memoryBytes: { title: "Memory", format: bytes, atLeast: 16 * MIB, unit: "bytes" },
} as const;

/** A session keeps its colour for as long as it stays among the busiest. */
function useColours(ids: string[]): (id: string) => number {
  const holders = useRef<(string | undefined)[]>(Array.from({ length: SHOWN }));
  holders.current = holders.current.map((id) => (id && ids.includes(id) ? id : undefined));
  for (const id of ids) {
    if (!holders.current.includes(id)) holders.current[holders.current.indexOf(undefined)] = id;
  }
  return (id) => holders.current.indexOf(id);
}

/** The host writes an idle session's figures down less often, since they stay as they are. */
function heldUntil(end: number, points: [number, number][]): [number, number][] {
  const last = points.at(-1);
  return last && last[0] < end ? [...points, [end, last[1]]] : points;
}

interface Props {
  running: Member[];
  field: keyof typeof MEASURES;
  span: [number, number];
}

export function Busiest({ running, field, span }: Props) {
  const { title, ...axis } = MEASURES[field];
  const valueOf = ({ live }: Member) => live?.usage?.[field] ?? 0;
  const workOf = ({ live }: Member) => live?.usage?.cpuMs ?? 0;
  const ranked = [...running].sort((a, b) => valueOf(b) - valueOf(a) || workOf(b) - workOf(a));
  const top = ranked.slice(0, SHOWN);
  const ids = top.map((member) => member.currentSessionId);
  const colourOf = useColours(ids);
  useBackfill(ids);

  const total = running.reduce((sum, member) => sum + valueOf(member), 0);
  const series = top.map(({ name, currentSessionId: id }) => ({
    label: name,
    colour: colourOf(id),
    points: heldUntil(span[1], pointsOf(samplesOf(id), field)),
  }));
  return (
    <Card
      title={`Most ${title === "CPU" ? title : title.toLowerCase()}`}
      aside={
        <>
          <strong>{axis.format(total)}</strong> {field === "cpuPercent" && "of a core "}in all
        </>
      }
    >
      <div class="busiest">
        <Chart label={`${title} of the busiest sandboxes`} {...{ series, span, ...axis }} />
        <ol>
          {top.map((member) => (
            <li key={member.currentSessionId}>
              <span class={`swatch series-${colourOf(member.currentSessionId)}`} />
              <SandboxLink name={member.name} project={member.project} />
              <span class="number">{axis.format(valueOf(member))}</span>
            </li>
          ))}
        </ol>
      </div>
    </Card>
  );
}
