import type { MeterRow } from "../../api/types";
import type { Unit } from "../../ui/chart";
import { bytes, count, duration, figure, HOUR_MS } from "../../ui/format";

export interface Measure {
  title: string;
  of: (row: MeterRow) => number;
  format: (value: number) => string;
  /** The least that its chart's axis reaches. */
  atLeast: number;
  unit?: Unit;
}

export const MEASURES: [Measure, ...Measure[]] = [
  { title: "CPU used", of: (row) => row.cpuMs, format: duration, atLeast: 1000, unit: "ms" },
  { title: "vCPU time", of: (row) => row.vcpuMs, format: duration, atLeast: 1000, unit: "ms" },
  {
    title: "Memory time",
    of: (row) => row.memoryMibMs / 1024 / HOUR_MS,
    format: (value) => `${figure(value)} GiB·h`,
    atLeast: 0.02,
  },
  {
    title: "Storage time",
    of: (row) => row.storedByteHours,
    format: (value) => `${bytes(value)}·h`,
    atLeast: 2048,
    unit: "bytes",
  },
  {
    title: "Traffic in",
    of: (row) => row.ingressBytes,
    format: bytes,
    atLeast: 2048,
    unit: "bytes",
  },
  {
    title: "Traffic out",
    of: (row) => row.egressBytes,
    format: bytes,
    atLeast: 2048,
    unit: "bytes",
  },
  { title: "Starts", of: (row) => row.sessions, format: count, atLeast: 2 },
];

export function totalOf(rows: MeterRow[], measure: Measure): number {
  return rows.reduce((sum, row) => sum + measure.of(row), 0);
}
