const WIDTH = 72;
const HEIGHT = 20;

interface Props {
  points: [number, number][];
  span: [number, number];
  top: number;
}

/** A chart the size of a word. The figure beside it says the same to a screen reader. */
export function Sparkline({ points, span: [from, to], top }: Props) {
  const placed = points
    .filter(([at]) => at >= from)
    .map(([at, value]): [number, number] => [
      Math.round(((at - from) / (to - from)) * WIDTH),
      Math.round(HEIGHT - 1 - Math.min(1, value / top) * (HEIGHT - 2)),
    ]);
  const [first, last] = [placed[0], placed.at(-1)];
  const line = first && last && `M${placed.join("L")}L${WIDTH},${last[1]}`;
  const isFlat = placed.every(([, y]) => y === HEIGHT - 1);
  return (
    <svg
      class={isFlat ? "sparkline flat" : "sparkline"}
      viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
      aria-hidden="true"
    >
      {line && <path class="area" d={`${line}V${HEIGHT}H${first[0]}Z`} />}
      {line && <path d={line} />}
    </svg>
  );
}
