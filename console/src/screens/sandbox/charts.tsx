// One session's measurements over time.
import type { Session, Usage } from "../../api/types";
import { Chart } from "../../ui/chart";
import { bytes, duration, MIB, percent, plural } from "../../ui/format";
import { Card } from "../../ui/page";
import { Notice } from "../../ui/states";
import { pointsOf, spanOf } from "../sandboxes/fleet";

const perSecond = (value: number) => `${bytes(value)}/s`;

/** Turns a counter into what it gained each second. */
function ratesOf(samples: Usage[], field: keyof Usage): [number, number][] {
  return samples.flatMap((usage, index): [number, number][] => {
    const before = samples[index - 1];
    if (!before || usage.measuredAt <= before.measuredAt) return [];
    const seconds = (usage.measuredAt - before.measuredAt) / 1000;
    return [[usage.measuredAt, Math.max(0, usage[field] - before[field]) / seconds]];
  });
}

function Key({ colour, children }: { colour: number; children: string }) {
  return (
    <span class="key">
      <span class={`swatch series-${colour}`} />
      {children}
    </span>
  );
}

export function UsageCharts({ session, samples }: { session: Session; samples: Usage[] }) {
  const now = samples.at(-1);
  if (!now) return <p class="muted">The host's first measurement comes within five seconds.</p>;
  const span = spanOf(samples);
  const line = (label: string, field: keyof Usage, colour = 0, from = pointsOf) => ({
    label,
    colour,
    points: from(samples, field),
  });
  const ofBytes = { span, format: bytes, unit: "bytes" } as const;
  const limit = session.memory * MIB;
  return (
    <>
      {now.oomKills > 0 && (
        <Notice tone="bad">
          <strong>Out of memory.</strong> The host's kernel has killed{" "}
          {plural(now.oomKills, "process", "processes")} in this session, which has {bytes(limit)}.
        </Notice>
      )}
      <div class="columns">
        <Card title="CPU" aside={`${duration(now.cpuMs)} used`}>
          <p class="headline">
            <strong>{percent(now.cpuPercent)}</strong> of a core, with{" "}
            {plural(session.vcpus, "vCPU")}
          </p>
          <Chart
            label="CPU over time"
            series={[line("CPU", "cpuPercent")]}
            {...{ span, format: percent, atLeast: 100 * session.vcpus }}
          />
        </Card>
        <Card title="Memory" aside={<Key colour={1}>{`${bytes(now.cacheBytes)} is cache`}</Key>}>
          <p class="headline">
            <strong>{bytes(now.memoryBytes)}</strong> of {bytes(limit)}
          </p>
          <Chart
            label="Memory over time"
            series={[line("Memory", "memoryBytes"), line("Cache", "cacheBytes", 1)]}
            {...{ ...ofBytes, atLeast: limit }}
          />
        </Card>
        <Card title="Disk">
          <p class="headline">
            <strong>{bytes(now.diskBytes)}</strong> written, and in no snapshot yet
          </p>
          <Chart
            label="Unsaved writes over time"
            series={[line("Written", "diskBytes")]}
            {...{ ...ofBytes, atLeast: MIB }}
          />
        </Card>
        <Card
          title="Network"
          aside={
            <>
              <Key colour={0}>in</Key> <Key colour={1}>out</Key>
            </>
          }
        >
          <p class="headline">
            <strong>{bytes(now.ingressBytes)}</strong> in, <strong>{bytes(now.egressBytes)}</strong>{" "}
            out
          </p>
          <Chart
            label="Traffic over time"
            series={[
              line("In", "ingressBytes", 0, ratesOf),
              line("Out", "egressBytes", 1, ratesOf),
            ]}
            {...{ ...ofBytes, format: perSecond, atLeast: 2048 }}
          />
        </Card>
      </div>
    </>
  );
}
