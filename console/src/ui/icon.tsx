const PATHS = {
  box: "M8 1.8l5.5 3v6.4l-5.5 3-5.5-3V4.8zM2.5 4.8L8 8l5.5-3.2M8 8v6.2",
  tree: "M4.5 5v6M4.5 2a1.5 1.5 0 100 3 1.5 1.5 0 000-3zM4.5 11a1.5 1.5 0 100 3 1.5 1.5 0 000-3zM11.5 3.5a1.5 1.5 0 100 3 1.5 1.5 0 000-3zM11.5 6.5c0 3-7 1.5-7 4.5",
  layers: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  drive: "M2 9.5l1.8-6h8.4l1.8 6v3.5H2zM2 9.5h12M11 11.3h.5",
  key: "M5.5 7.5a3 3 0 100 6 3 3 0 000-6zM7.7 8.3L13.5 2.5M11.3 4.7l2 2",
  bars: "M3 13.5V8M8 13.5v-11M13 13.5V6",
  clock: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 4.8V8l2.2 1.4",
  folder: "M2 3.5h4l1.5 1.8H14v7.7H2z",
  server: "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.8h.5M5 11.3h.5",
  speech: "M2.5 3h11v8H7.5l-3 2.7V11h-2z",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.3 10.3L14 14",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3.2M8 11.6v.1",
  check: "M3 8.5l3.2 3.2L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  outward: "M6.5 3.5H3v9.5h9.5V9.5M9 2.5h4.5V7M13.5 2.5L7.5 8.5",
  prompt: "M3 4l4 4-4 4M8.5 12.5H13",
  globe: "M8 2a6 6 0 100 12A6 6 0 008 2zM2 8h12M8 2c-3.2 3.3-3.2 8.7 0 12M8 2c3.2 3.3 3.2 8.7 0 12",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
