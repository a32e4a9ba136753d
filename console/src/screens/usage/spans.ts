// The spans that usage is shown for. Days and months are those of UTC, as the meter's are.
import type { Route } from "../../state/route";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../ui/format";

export const SPANS = [
  { value: "hour", label: "Hour" },
  { value: "", label: "24 hours" },
  { value: "week", label: "7 days" },
  { value: "month", label: "This month" },
  { value: "last-month", label: "Last month" },
  { value: "dates", label: "Dates" },
];

export interface Span {
  from: number;
  to: number;
  interval: "minute" | "hour" | "day";
  intervalMs: number;
}

function endsOf({ span, from, to }: Route["query"], now: number): [number, number] {
  const lastWhole = (unit: number, units: number): [number, number] => {
    const end = (Math.floor(now / unit) + 1) * unit;
    return [end - units * unit, end];
  };
  const today = new Date(now);
  const month = (offset: number) => Date.UTC(today.getUTCFullYear(), today.getUTCMonth() + offset);
  const day = (text = "") => (/^\d{4}-\d\d-\d\d$/.test(text) ? Date.parse(text) : NaN);
  switch (span) {
    case "hour":
      return lastWhole(MINUTE_MS, 60);
    case "week":
      return lastWhole(DAY_MS, 7);
    case "month":
      return [month(0), month(1)];
    case "last-month":
      return [month(-1), month(0)];
    case "dates":
      return [day(from) || month(0), day(to) + DAY_MS || lastWhole(DAY_MS, 1)[1]];
    default:
      return lastWhole(HOUR_MS, 24);
  }
}

export function spanOf(query: Route["query"], now: number): Span {
  const [from, to] = endsOf(query, now);
  if (to - from <= HOUR_MS) return { from, to, interval: "minute", intervalMs: MINUTE_MS };
  if (to - from <= 3 * DAY_MS) return { from, to, interval: "hour", intervalMs: HOUR_MS };
  return { from, to, interval: "day", intervalMs: DAY_MS };
}
