// The meter's rows for one span: totals, a chart and a table.
import { useState } from "preact/hooks";
import type { MeterRow } from "../../api/types";
import { href } from "../../state/route";
import { Chart } from "../../ui/chart";
import { bytes, utcTime } from "../../ui/format";
import { Table, type Column } from "../../ui/table";
import { escaped, Text } from "../../ui/text";
import { MEASURES, totalOf, type Measure } from "./measures";
import type { Span } from "./spans";

const startOf = (at: number, { interval }: Span) =>
  utcTime(at).slice(0, interval === "day" ? 10 : 16);

/** A point for each interval, since the meter leaves out those with nothing in them. */
function barsOf(rows: MeterRow[], measure: Measure, span: Span): [number, number][] {
  const sums = new Map<number, number>();
  for (let at = span.from; at < span.to; at += span.intervalMs) sums.set(at, 0);
  for (const row of rows) sums.set(row.from, (sums.get(row.from) ?? 0) + measure.of(row));
  return [...sums].sort(([a], [b]) => a - b);
}

export function Totals({ rows, span }: { rows: MeterRow[]; span: Span }) {
  const [measure, setMeasure] = useState(MEASURES[0]);
  const { title, format, atLeast, unit } = measure;
  return (
    <section class="card flush totals" aria-label="Totals">
      <div class="tiles">
        {MEASURES.map((it) => (
          <button key={it.title} aria-pressed={it === measure} onClick={() => setMeasure(it)}>
            <span class="muted">{it.title}</span> <strong>{it.format(totalOf(rows, it))}</strong>
          </button>
        ))}
      </div>
      <Chart
        label={`${title} by the ${span.interval}`}
        series={[{ label: title, colour: 0, points: barsOf(rows, measure, span) }]}
        span={[span.from, span.to]}
        barMs={span.intervalMs}
        height={190}
        formatTime={(at) => `${startOf(at, span)} UTC`}
        formatTick={(at) => startOf(at, span).slice(-5)}
        {...{ format, atLeast, unit }}
      />
    </section>
  );
}

interface Props {
  rows: MeterRow[];
  span: Span;
  /** What the rows are divided by. With neither, it is the span's intervals. */
  tag?: string;
  byProject: boolean;
}

export function Breakdown({ rows, span, tag, byProject }: Props) {
  const columns: Column<MeterRow>[] = [];
  if (byProject) {
    const cell = ({ project = "" }: MeterRow) => (
      <a href={href(["projects", project])}>
        <Text of={project} />
      </a>
    );
    columns.push({ title: "Project", sortBy: ({ project }) => project ?? "", cell });
  }
  if (tag) {
    const cell = ({ tag: value }: MeterRow) =>
      typeof value === "string" ? <Text of={value} /> : <span class="muted">without this tag</span>;
    columns.push({ title: `Tag ${escaped(tag)}`, sortBy: (row) => row.tag ?? "", cell });
  }
  if (columns.length === 0) {
    const cell = ({ from }: MeterRow) => startOf(from, span);
    columns.push({ title: "From (UTC)", class: "unbroken", sortBy: ({ from }) => from, cell });
  }
  const stored = {
    title: "Stored at the end",
    of: (it: MeterRow) => it.storedBytes,
    format: bytes,
  };
  for (const { title, of, format } of [...MEASURES, stored]) {
    columns.push({ title, class: "number", sortBy: of, cell: (row) => format(of(row)) });
  }
  const ordered = [...rows].sort((a, b) => b.from - a.from || b.cpuMs - a.cpuMs);
  return <Table label="Usage" columns={columns} rows={ordered} keyOf={(_, index) => index} />;
}
