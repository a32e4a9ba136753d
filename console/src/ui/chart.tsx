// Charts over time. They draw only what the host measured.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock, HOUR_MS, MINUTE_MS } from "./format";
import { escaped } from "./text";

export interface Series {
  label: string;
  /** From 0 to 4. The style sheet has the colours. */
  colour: number;
  /** Times and values, oldest first. */
  points: [number, number][];
}

/** What the values are, if not plain numbers, which decides where the vertical axis is divided. */
export type Unit = "bytes" | "ms";

interface Props {
  label: string;
  series: Series[];
  span: [number, number];
  format: (value: number) => string;
  /** The vertical axis reaches at least this far. */
  atLeast: number;
  unit?: Unit;
  /** Draws bars, each for this long, in place of lines. */
  barMs?: number;
  formatTime?: (at: number) => string;
  formatTick?: (at: number) => string;
  height?: number;
}

const TIME_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10_080, 43_200, 525_600,
];
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

const themed = (name: string) => getComputedStyle(document.body).getPropertyValue(name).trim();

/** The least round number that is not below the value, and whose half is round too. */
function roundUp(value: number, unit?: Unit): number {
  if (unit === "bytes") return 2 ** Math.ceil(Math.log2(value));
  const whole = unit === "ms" && [HOUR_MS, MINUTE_MS].find((ms) => value > ms);
  if (whole) return roundUp(value / whole) * whole;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return ([1, 1.2, 2, 3, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10) * magnitude;
}

function dataOf({ series, barMs = 0 }: Props): uPlot.AlignedData {
  const tables = series.map(({ points }): uPlot.AlignedData => [
    points.map(([at]) => at + barMs / 2),
    points.map(([, value]) => value),
  ]);
  return tables.length ? uPlot.join(tables) : [[]];
}

/** A series of one value makes no line, and so is drawn as a dot. */
function isLone(values: ArrayLike<number | null | undefined>): boolean {
  return Array.from(values).filter((value) => typeof value === "number").length === 1;
}

function seriesOptions({ series, barMs }: Props): uPlot.Series[] {
  return series.map(({ colour }, index) => ({
    stroke: () => themed(`--series-${colour}`),
    fill: index > 0 ? undefined : () => themed(`--series-${colour}`) + (barMs ? "" : "1c"),
    width: barMs ? 0 : 1.5,
    paths: barMs ? uPlot.paths.bars?.({ size: [0.7, 40] }) : undefined,
    spanGaps: true,
    points: { show: (plot, at) => !barMs && isLone(plot.data[at] ?? []), size: 5 },
  }));
}

function axesOptions(latest: () => Props): uPlot.Axis[] {
  const common = {
    stroke: () => themed("--muted"),
    font: `11px ${themed("--sans")}`,
    ticks: { show: false },
  };
  const minute = (at: number) => clock(at).slice(0, 5);
  return [
    {
      ...common,
      size: 24,
      space: 70,
      grid: { show: false },
      incrs: TIME_STEPS.map((minutes) => minutes * MINUTE_MS),
      values: (_, times) => times.map(latest().formatTick ?? minute),
    },
    {
      ...common,
      size: 64,
      grid: { stroke: () => themed("--line"), width: 1 },
      splits: (_plot, _axis, _min, max) => [0, max / 2, max],
      values: (_, values) => values.map(latest().format),
    },
  ];
}

function optionsOf(latest: () => Props, onPoint: (at?: number) => void): uPlot.Options {
  const top = (max: number) => roundUp(Math.max(max || 0, latest().atLeast), latest().unit);
  return {
    width: 0,
    height: 0,
    padding: [10, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: { time: false, range: () => latest().span },
      y: { range: (_plot, _min, max) => [0, top(max)] },
    },
    axes: axesOptions(latest),
    series: [{}, ...seriesOptions(latest())],
    hooks: { setCursor: [({ cursor, data }) => onPoint(data[0][cursor.idx ?? -1])] },
  };
}

function Readout({ at, of }: { at: number; of: Props }) {
  const { series, format, formatTime = clock, span } = of;
  return (
    <div class={at > (span[0] + span[1]) / 2 ? "readout left" : "readout"}>
      <strong>{formatTime(at)}</strong>
      {series.map(({ label, colour, points }) => {
        const [, value] = points.findLast(([time]) => time <= at) ?? [];
        return (
          <div key={label}>
            <span class={`swatch series-${colour}`} />
            <span class="clipped">{escaped(label)}</span>
            <span>{value === undefined ? "–" : format(value)}</span>
          </div>
        );
      })}
    </div>
  );
}

export function Chart(props: Props) {
  const { label, series, barMs = 0, height = 140 } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const latest = useRef(props);
  const [pointedAt, setPointedAt] = useState<number>();
  latest.current = props;

  useLayoutEffect(() => {
    const element = frame.current;
    if (!element) return;
    const options = optionsOf(() => latest.current, setPointedAt);
    const made = new uPlot(
      { ...options, width: element.clientWidth, height },
      dataOf(props),
      element,
    );
    const resizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    const redraw = () => made.redraw();
    plot.current = made;
    resizes.observe(element);
    darkScheme.addEventListener("change", redraw);
    return () => {
      darkScheme.removeEventListener("change", redraw);
      resizes.disconnect();
      made.destroy();
    };
  }, [series.map(({ colour }) => colour).join(), barMs]);

  // A screen draws again for many reasons, such as each letter of a search. The canvas need not.
  const content = JSON.stringify([series, props.span, props.atLeast]);
  useLayoutEffect(() => plot.current?.setData(dataOf(props)), [content]);

  return (
    <div class="chart" role="img" aria-label={label} style={{ height: `${height}px` }}>
      <div ref={frame} />
      {pointedAt !== undefined && <Readout at={pointedAt - barMs / 2} of={props} />}
    </div>
  );
}
