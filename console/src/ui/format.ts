// Figures as people read them.
export const MIB = 2 ** 20;
export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const collator = new Intl.Collator("en", { numeric: true });

/** Puts worker-2 before worker-10. */
export const naturalOrder = (a: string, b: string): number => collator.compare(a, b);

export const count = (value: number): string => whole.format(value);
export const percent = (value: number): string => `${count(value)}%`;

export function figure(value: number): string {
  if (value > 0 && value < 0.001) return "<0.001";
  return (value >= 100 ? whole : rounded).format(value);
}

export function plural(value: number, one: string, many = `${one}s`): string {
  return `${count(value)} ${value === 1 ? one : many}`;
}

export function bytes(value: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${power ? figure(value / 1024 ** power) : count(value)} ${units[power]}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${count(ms)} ms`;
  if (ms < MINUTE_MS) return `${figure(ms / 1000)} s`;
  if (ms < HOUR_MS) return `${figure(ms / MINUTE_MS)} min`;
  return `${figure(ms / HOUR_MS)} h`;
}

export function relative(at: number, now: number): string {
  const gap = Math.abs(now - at);
  if (gap < MINUTE_MS) return at > now + 5000 ? "in under a minute" : "just now";
  const [size, unit] =
    gap < HOUR_MS ? [MINUTE_MS, "min"] : gap < 2 * DAY_MS ? [HOUR_MS, "h"] : [DAY_MS, "days"];
  const span = `${Math.round(gap / size)} ${unit}`;
  return at > now ? `in ${span}` : `${span} ago`;
}

/** As 2027-01-02 10:00:05. */
export const utcTime = (at: number): string =>
  new Date(at).toISOString().slice(0, 19).replace("T", " ");
export const localTime = (at: number): string =>
  utcTime(at - new Date(at).getTimezoneOffset() * MINUTE_MS);
export const clock = (at: number): string => localTime(at).slice(11);

/** Keeps an id's kind and its first digits, as in snap_bb561fa5. */
export const shortId = (id: string): string => id.replace(/^([a-z]+_[0-9a-f]{8})[0-9a-f]+$/, "$1");
export const shortChecksum = (checksum: string): string =>
  checksum.replace(/^.*:/, "").slice(0, 12);
export const shape = ({ vcpus, memory }: { vcpus: number; memory: number }): string =>
  `${plural(vcpus, "vCPU")}, ${bytes(memory * MIB)}`;
